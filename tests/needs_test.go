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

// need is something that only some releases have, and the scenarios that cannot do without it.
type need struct {
	what string
	has  func(lab.Engine) bool
	// scenarios are regular expressions, each matched against a test's full name after "Test".
	scenarios []string
}

func since(first lab.Engine) func(lab.Engine) bool {
	return func(e lab.Engine) bool { return !e.Before(first) }
}

var needs = []need{
	{"users, logs and Replicated databases in the lab's build", lab.DefaultBackend().Listens, []string{
		".*Replicated", ".*[Ss]hards", "Secured", "ReadOnlyUser", "LeastGrants", "EachGrant", "NamedCollectionIsAsked",
		"Profile", "Diagnose$", "DetachedDatabaseIsFound", "DatabaseAttachedAfter", "ClusterFlag", "ViewThatReadsADict",
	}},
	{"SYSTEM PAUSE", since(lab.Engine267), []string{
		".*[Pp]aused", "ModelPause", "SignalsAndMaxPause", "StatusFollows", "Killed.*/sql:SYSTEM_PAUSE",
		"ReplicatedReplica", "ReplicatedUnderRepeatedKills", "FileThatIsBeingRetriedArrivesOnceThroughAMove",
	}},
}

// leaveOutIfUnfit skips a scenario that is about another release, or that needs what this one lacks.
func leaveOutIfUnfit(t *testing.T, engine lab.Engine) {
	t.Helper()
	if os.Getenv("KEEPERMIG_LAB_VERSION") == "" {
		return
	}
	if engine != lab.DefaultEngine() {
		t.Skipf("this scenario is about ClickHouse %s", engine)
	}
	for _, n := range needs {
		if !n.has(engine) && regexp.MustCompile("^Test("+strings.Join(n.scenarios, "|")+")").MatchString(t.Name()) {
			t.Skipf("ClickHouse %s lacks %s", engine, n.what)
		}
	}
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
