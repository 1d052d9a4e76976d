package tests

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// KEEPERMIG_LAB_VERSION runs the scenarios on another release. This file leaves out those that it cannot run.
// Without the variable, none is left out.

// need is something that only some releases have.
type need struct {
	what string
	has  func(lab.Engine) bool
	// inSQL finds it in a statement of the test's, and inArgs in a command line.
	inSQL, inArgs string
	// scenarios need it in some other way. Each is a regular expression for a test's full name after "Test".
	scenarios []string
}

func since(first lab.Engine) func(lab.Engine) bool {
	return func(e lab.Engine) bool { return !e.Before(first) }
}

var needs = []need{
	{
		what: "a registry, ALTER, a cache that a DETACH empties, or what else came by 25.5", has: since(lab.Engine255),
		inSQL:  `MODIFY SETTING|enable_hash_ring_filtering|parallel_inserts|AzureQueue`,
		inArgs: `^plan (migrate|alter|retry|replay|pause)|--only abandoned-claim`,
		scenarios: []string{
			// These rest on the registry. TestRealServerTellsADroppedQueue... cleans a tree without one.
			"Orphan", "CleanOrphan$", "NothingIsAnOrphan", "CleanupsAtKeepersMemoryLimit",
			"ReplicaIsKnownByItsShortName", "RestoreADroppedQueue",
			"Findings/(orphan-tree|ghost-registration|unknown-owner)", "RootWithoutMetadataIsMended/a_bare",
			// The model has no server like 24.8, on which keepermig moves no queue.
			"Model(LastDrop|Attach|Fenced|TableWithNoView)",
			// There a failed file is not tried again as the scenario expects.
			"FileThatAWatermarkHasPassed", "RepairBringsInFilesUnder", "SkippedFailedAndUnread",
			// There a table must be detached, and its server restarted, before its tree is rebuilt.
			"Rebuild", "RestoreAdds", "QueueThatARestart", "QueueWithNoPath",
			// It does not show a queue's path.
			"PathsOfEveryKind",
			// It takes no signature in an Azure URL, and has no JSON type.
			"EveryFormOfAzureAddress", "ChangesThatOnlyRows",
		},
	},
	{
		what: "macros in keeper_path", has: since(lab.Engine258),
		scenarios: []string{".*[Ss]hards", "PathWithTheTablesName"},
	},
	{
		what: "a registry that keeps a detached table", has: since(lab.Engine258),
		scenarios: []string{
			"RollbackOnceTheReplicaLeftBehind", "DetachedDatabaseIsFound", "GhostThatWasOnlyHidden",
			"DetachedTableOfAnOrdinary", "WrongCleanupOfAnOrphan", "RefusalsLeave.*/a_detached_table",
		},
	},
	{
		what: "auxiliary Keepers, and what came with 26.2", has: since(lab.Engine263),
		inSQL: `'aux:|deduplication_v2|partitioning|commit_on_select|after_processing(_| = '(move|tag))|` +
			`background_schedule_pool|_metadata_cache|lazy_load_tables`,
		inArgs: `--to aux( -o \S+)?$|aux:/`,
		scenarios: []string{
			// These are about the auxiliary Keeper, or name it in a command of their own.
			"Keeper(CutOff|Restarted|ThatLoses|AtIts)", "EnsembleLoses", "ExitSixWhile", "KilledRunIsUndoneWhile",
			"WrongFlags", "WrongRoot", "AuxiliaryThat", "SuccessorOnAnother", "AllQueuesInOne", "Fleet",
			"ServerConfig", "Secured", "KeeperWithAHandshake", "LargeTree", "FiveHundred", "Resume(Leaves|Lifts)",
			"RollbackAfterTheMoveChecks", "EveryCommandFits", "PathsOfEveryKind/[^o]", "Findings/two-trees",
			".*TheReleaseLeft", "WhatTheSecondRelease", "AuditCountsAnOutage",
			// There lag does not see that streaming is off, and says that the cause is not known.
			"ServerWithStreamingOff",
			// An older server needs no drain, and repeats a retried file's rows by itself.
			"Drain", "UnseenTasks", "Model(Detach|Retry)", "FileThatIsBeingRetried",
			// There a prune leaves a skeleton and no tombstone.
			"OldStatementFails", "TombstoneGives", "Findings/tombstone", "RestoreAPruned",
			// There the hash ring is refused, no queue moves its objects, and a macro cannot hold {table}.
			"(Migration|ReplicatedIsMoved.*)/hash_ring", "RollbackToAGlobThatCovers",
			"ModelAttachRegisters", "PathThatDepends",
		},
	},
	{
		what: "SYSTEM PAUSE, and what else came with 26.7", has: since(lab.Engine267),
		inSQL: `SYSTEM (PAUSE|STOP|START) [^M]|move_preserve_path|table_readonly`,
		scenarios: []string{
			".*[Pp]aused", "SignalsAndMaxPause", "StatusFollows", "Killed.*/sql:SYSTEM_PAUSE", "ReplicatedReplica",
			"ReplicatedUnderRepeatedKills", "ReplicatedShardsMove", "ModelPause", "BlockedOutput",
			"ReadingCommandsWriteNothing", "Findings/renamed-under-view",
			"FileThatIsBeingRetriedArrivesOnce",
		},
	},
	{
		what:      "the fault that loses rows when a view is detached during a batch",
		has:       func(e lab.Engine) bool { return e != lab.Engine258 },
		scenarios: []string{"VerifyNamesAViewThatWasDetached"},
	},
	{
		what: "users, logs and replication in the lab's build", has: lab.DefaultBackend().Listens,
		inSQL: `FLUSH LOGS|_log\b`,
		scenarios: []string{
			".*Replicated", ".*[Ss]hards", "Secured", "ReadOnlyUser", "LeastGrants", "EachGrant",
			"NamedCollectionIsAsked",
			"TreesOfOlderServers", "CleanOrphan$", "LagOfStorageThatRefuses", "LagFindsKeysUnder",
			"PausedQueueIsNeverStarted/(default|stopped)", "ReplayIntoATargetThatDeduplicates",
			// The first release takes a server with no UUID for another one.
			".*TheReleaseLeft",
			"VerifyAsAUser", "RowsThatAPolicy", "Profile", "DetachedDatabaseIsFound", "DatabaseAttachedAfter",
			"ClusterFlag", "ViewThatReadsADict",
		},
	},
}

// leaveOutIfLacking skips the test if the release lacks a need whose pattern matches the text.
// The scenarios for the real server each name their release, and some are about what it lacks.
func leaveOutIfLacking(t *testing.T, text string, pattern func(need) string) {
	t.Helper()
	if os.Getenv("KEEPERMIG_LAB_VERSION") == "" || strings.HasPrefix(t.Name(), "TestRealServer") {
		return
	}
	for _, n := range needs {
		if !n.has(lab.DefaultEngine()) && pattern(n) != "" && regexp.MustCompile(pattern(n)).MatchString(text) {
			t.Skipf("ClickHouse %s lacks %s", lab.DefaultEngine(), n.what)
		}
	}
}

// leaveOutIfUnfit comes before a cluster of that release is used.
func leaveOutIfUnfit(t *testing.T, engine lab.Engine) {
	t.Helper()
	if os.Getenv("KEEPERMIG_LAB_VERSION") != "" && engine != lab.DefaultEngine() {
		t.Skipf("this scenario is about ClickHouse %s", engine)
	}
	leaveOutIfLacking(t, t.Name(), func(n need) string {
		if len(n.scenarios) == 0 {
			return ""
		}
		return "^Test(" + strings.Join(n.scenarios, "|") + ")"
	})
}

func (o *operator) needsSQL(statements ...string) {
	o.Helper()
	leaveOutIfLacking(o.T, strings.Join(statements, ";"), func(n need) string { return n.inSQL })
}

func (o *operator) needsCommand(args []string) {
	o.Helper()
	leaveOutIfLacking(o.T, strings.Join(args, " "), func(n need) string { return n.inArgs })
}

// hasUsers is false behind the lab's HTTP front, where every user has every grant.
func (o *operator) hasUsers() bool { return lab.DefaultBackend().Listens(o.cluster.Engine()) }

// stoppableInARetry adds what lets keepermig stop a queue while a file is being retried. On 26.3 and 26.5 it
// refuses that for a queue that deduplicates, as TestServerWithoutPauseIsNotDrained... shows.
func stoppableInARetry(s settings) settings {
	if e := lab.DefaultEngine(); e == lab.Engine263 || e == lab.Engine265 {
		s["deduplication_v2"] = "0"
	}
	return s
}

// lacksAuxiliary reports whether the cluster's release has no auxiliary Keepers for queues.
// Its queues are moved to the same path under auxiliaryFolder instead, which "aux" then stands for.
func (o *operator) lacksAuxiliary() bool {
	return slices.ContainsFunc(o.cluster.Replicas,
		func(r *lab.Replica) bool { return r.Engine().Before(lab.Engine263) })
}

const auxiliaryFolder = "/aux"

// place gives the ensemble and the folder that a scenario means by an ensemble's name.
func (o *operator) place(ensemble string) (_ *lab.Ensemble, folder string) {
	if ensemble == "aux" && o.lacksAuxiliary() {
		return o.cluster.Ensemble("default"), auxiliaryFolder
	}
	return o.cluster.Ensemble(ensemble), ""
}

// auxiliaryPath is the keeper_path that a scenario means by a path on aux.
func (o *operator) auxiliaryPath(path string) string {
	if o.lacksAuxiliary() {
		return auxiliaryFolder + path
	}
	return "aux:" + path
}
