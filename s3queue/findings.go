package s3queue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Code names a kind of finding, and the rule of a job that mends it. Codes never change.
type Code string

// The codes of findings.
const (
	StaleUnordered    Code = "stale-unordered"
	OrphanTree        Code = "orphan-tree"
	UnknownOwner      Code = "unknown-owner"
	AbandonedClaim    Code = "abandoned-claim"
	StaleRetryMarker  Code = "stale-retry-marker"
	GhostRegistration Code = "ghost-registration"
	FailedFiles       Code = "failed-files"
	NearLimit         Code = "near-limit"
	ReingestRisk      Code = "reingest-risk"
	Oversized         Code = "oversized"
	MetadataMismatch  Code = "metadata-mismatch"
	SharedPath        Code = "shared-path"
	NestedPath        Code = "nested-path"
	UnsafeOrdered     Code = "unsafe-ordered"
	Fenced            Code = "fenced"
	MisroutedAux      Code = "misrouted-aux"
	MalformedPayload  Code = "malformed-payload"
	MissingTree       Code = "missing-tree"
	InMaintenance     Code = "in-maintenance"
	PassedUnread      Code = "passed-unread"
	MissingMetadata   Code = "missing-metadata"
	TwoTrees          Code = "two-trees"
	RenamedUnderView  Code = "renamed-under-view"
	MoveIntoGlob      Code = "move-into-glob"
	LateKeys          Code = "late-keys"
	StaleCache        Code = "stale-cache"
	UndeletedObjects  Code = "undeleted-objects"
	UnboundedTracking Code = "unbounded-tracking"
	UnseenTree        Code = "unseen-tree"
	MovedAway         Code = "tombstone"
	Paused            Code = "paused"
	LeftProgress      Code = "left-progress"
	NotReading        Code = "not-reading"
	Overwritten       Code = "overwritten-objects"
	MoveCollision     Code = "move-collision"
)

// The codes of rules that mend no finding. An operation may also declare its own.
const (
	// DepartedFiles is the processed nodes of objects that are gone, which only a bucket listing shows.
	DepartedFiles Code = "departed-files"
	// OutsideGlob is the processed nodes of keys that the queue's glob no longer matches.
	OutsideGlob Code = "outside-glob"
	// Replay and Skip are changes of a queue's progress that the operator asks for.
	Replay Code = "replay"
	Skip   Code = "skip"
)

// Codes lists the code of every finding.
func Codes() []Code {
	return []Code{
		StaleUnordered, OrphanTree, UnknownOwner, AbandonedClaim, StaleRetryMarker, GhostRegistration, FailedFiles,
		NearLimit, ReingestRisk, Oversized, MetadataMismatch, SharedPath, NestedPath, UnsafeOrdered, Fenced,
		MisroutedAux, MalformedPayload, MissingTree, InMaintenance, PassedUnread, MissingMetadata, TwoTrees,
		RenamedUnderView, MoveIntoGlob, LateKeys, StaleCache, UndeletedObjects, UnboundedTracking, UnseenTree,
		MovedAway, Paused, LeftProgress, NotReading, Overwritten, MoveCollision,
	}
}

// Severity says how much a finding matters.
type Severity string

// The severities, lowest first.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Error   Severity = "error"
)

func (s Severity) rank() int { return slices.Index([]Severity{Info, Warning, Error}, s) }

// AtLeast reports whether s is as severe as other.
func (s Severity) AtLeast(other Severity) bool { return s.rank() >= other.rank() }

// Finding is one thing about a tree that a DBA should know.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Usage
	Message string `json:"message"`
	// Remedy is the command that mends it, or what to do where there is none.
	Remedy text.Hint `json:"remedy"`
}

// Criteria are the operator's inputs to the examination of a tree.
type Criteria struct {
	// OlderThan is how long a tree without an owner must have been unchanged to count as an orphan.
	OlderThan time.Duration `json:"older_than_ns"`
	// ForgetHosts are servers that the operator declares gone for good.
	ForgetHosts []string `json:"forget_hosts,omitempty"`
	// Named are the paths that the operator gave exactly.
	Named []string `json:"named_paths,omitempty"`
	// NoOwner is the operator's word that no table can come back to the Named trees.
	NoOwner bool `json:"no_owner,omitempty"`
}

// ClaimAge is how old a claim must be to count as abandoned, unless OlderThan is less.
const ClaimAge = 20 * time.Minute

// OrphanAge is the default of OlderThan.
const OrphanAge = 24 * time.Hour

// Examine returns what is worth knowing about a tree, worst first.
func (s Survey) Examine(q Queue, criteria Criteria) []Finding {
	e := &examination{Survey: s, q: q, criteria: criteria, findings: []Finding{}}
	switch {
	case q.Unread != "":
		e.unseen()
	case q.InMaintenance():
		e.inMaintenance()
	case q.LacksMetadata() && len(q.Tables) > 0 && (q.HasRegistry || q.Open):
		e.add(MissingTree, Error, Usage{},
			text.Plain("do not detach the table or restart its server yet; "+putMetadataBack),
			"%s uses this tree, but the tree has lost its %s node, so the table's next ATTACH would fail",
			q.Tables[0].FullName(), MetadataNode)
	case q.RawMetadata == nil && len(q.Tables) > 0:
		e.add(MissingTree, Error, Usage{},
			q.ToRecover(),
			"do not restart the server, and do not detach or attach the table: %s keeps its progress at this path, "+
				"but this Keeper has no such tree, so after a restart or an ATTACH the table would read the whole "+
				"bucket again", q.Tables[0].FullName())
	case q.Tombstone != nil:
		e.tombstone()
	case q.LacksMetadata():
		e.withoutMetadata()
	case q.Exists:
		e.paused()
		e.owners()
		e.inUse()
		e.fence()
	}
	slices.SortStableFunc(e.findings, func(a, b Finding) int {
		return cmp.Compare(b.Severity.rank(), a.Severity.rank())
	})
	return e.findings
}

type examination struct {
	Survey
	q        Queue
	criteria Criteria
	findings []Finding
}

// unseen reports a tree that could not be read, so that it is not mistaken for a healthy one.
func (e *examination) unseen() {
	remedy := "give that Keeper with --keeper " + text.Shell(e.q.Keeper+"=HOST:PORT") + ", or with --server-config"
	if !strings.HasPrefix(e.q.Unread, "no Keeper named") {
		remedy = "bring that Keeper back, or check its address in --keeper"
	}
	if e.q.Exists {
		remedy = "use the version of keepermig that made the plan which is working on this tree"
	}
	e.add(UnseenTree, Warning, Usage{}, text.Plain(remedy), "the tree was not examined: %s", e.q.Unread)
}

// inUse runs the checks that apply to a tree on which a queue is running.
func (e *examination) inUse() {
	e.debris()
	e.failures()
	e.claims()
	e.limits()
	e.setup()
	if !e.q.Paused {
		e.halted()
		e.accidents()
	}
}

// inMaintenance examines a tree that a plan holds. Of a migration's two trees, only the one that the queue runs on gets
// the usual checks, since the other is just a copy.
func (e *examination) inMaintenance() {
	q, hold := e.q, e.q.Hold.Acting()
	e.paused()
	switch reading := slices.IndexFunc(q.Tables, func(t Table) bool { return len(t.Views) > 0 }); {
	case hold.Stopping() && q.attended(e.Taken):
	case q.Open && len(q.Tables) > 0:
		e.ghosts()
		e.inUse()
		for i, f := range e.findings {
			if slices.ContainsFunc(f.Remedy.Commands, hold.bars) {
				e.findings[i].Remedy = text.Hintf("once the plan is pruned or rolled back, %s", f.Remedy)
			}
		}
	case !q.Open && reading >= 0 && !q.attended(e.Taken) && !e.handedOverSince(q):
		e.add(Fenced, Error, Usage{}, hold.SeeStatus(),
			"%s on %s has its views, but reads nothing: it is on the fenced tree of plan %s, "+
				"where no table can take a file",
			q.Tables[reading].FullName(), q.Tables[reading].Host, hold.Plan)
	}
	if hold.Stopping() && !q.attended(e.Taken) {
		e.add(InMaintenance, Error, Usage{}, text.Hintf("attach nothing by hand; %s", hold.SeeStatus()),
			"plan %s has begun a cutover here and no run is at work to finish or undo it, so ingestion may be stopped",
			hold.Plan)
		return
	}
	e.add(InMaintenance, Info, Usage{}, hold.SeeStatus(), "plan %s holds this tree: its work here is not finished",
		hold.Plan)
}

// handedOverSince reports whether a cutover happened during the survey, after the tables were read and before the trees
// were.
func (s Survey) handedOverSince(q Queue) bool {
	return q.Hold.Peer != nil && s.Queue(*q.Hold.Peer).Opened.After(s.Taken)
}

// add takes the remedy before the message, as fault.Refuse does, so that the format stands beside its arguments.
func (e *examination) add(code Code, severity Severity, usage Usage, remedy text.Hint, format string, args ...any) {
	e.findings = append(e.findings, Finding{code, severity, usage, fmt.Sprintf(format, args...), remedy})
}

// selector is the flag that picks this tree on a command line.
func (e *examination) selector() string {
	if len(e.q.Tables) > 0 {
		return "--table " + text.Shell(e.q.Tables[0].FullName())
	}
	return "--path " + text.Shell(e.q.String())
}

func (e *examination) clean(code Code) text.Command {
	return text.Keepermig("plan clean " + e.selector() + " --only " + string(code) + " -o clean.json")
}

// cleanOlderThan is clean with the operator's --older-than added, if a clean-up with the default age would not see the
// finding.
func (e *examination) cleanOlderThan(code Code, usual time.Duration) text.Command {
	if e.criteria.OlderThan >= usual {
		return e.clean(code)
	}
	return e.clean(code).With("--older-than " + e.criteria.OlderThan.Truncate(time.Second).String())
}

// bars reports whether a command makes a plan that would be refused while a tree has this hold.
func (h Hold) bars(c text.Command) bool {
	operation, plans := strings.CutPrefix(string(c), string(text.Keepermig("plan ")))
	operation, _, _ = strings.Cut(operation, " ")
	return plans && (!h.AdmitsGuest() || slices.Contains([]string{"migrate", "alter", "clean"}, operation))
}

func (e *examination) whole() Usage { return Usage{e.q.Znodes, e.q.Bytes} }

func (e *examination) owners() {
	if len(e.q.Tables) == 0 {
		e.unowned()
	} else {
		e.ghosts()
	}
}

func (e *examination) debris() {
	q := e.q
	if q.Stale.Nodes > 0 {
		e.add(StaleUnordered, Warning, q.Stale, e.clean(StaleUnordered).Hint(),
			"this ordered tree has %s that only unordered mode uses; no server reads or removes them",
			text.Count(q.Stale.Nodes, "per-file znode"))
	}
	if q.Malformed.Nodes > 0 {
		e.add(MalformedPayload, Warning, q.Malformed,
			text.Plain("read the node with a Keeper client; keepermig copies such nodes and never cleans them"),
			"%s that cannot be read, such as %s", text.Count(q.Malformed.Nodes, "payload"), q.MalformedExample)
	}
}

func (e *examination) claims() {
	var usage Usage
	var oldest Claim
	for _, c := range e.q.Claims {
		if c.MayBeAbandoned() && e.Taken.Sub(c.Since) >= min(ClaimAge, e.criteria.OlderThan) {
			if usage.Nodes == 0 || c.Since.Before(oldest.Since) {
				oldest = c
			}
			usage = Usage{usage.Nodes + 1, usage.Bytes + int64(c.Bytes)}
		}
	}
	if usage.Nodes == 0 || len(e.q.Tables) == 0 {
		return
	}
	expiry := "the server never expires it"
	if ttl := e.q.Tables[0].ClaimTTL; ttl > 0 {
		expiry = "the server expires it at " + text.Time(oldest.Since.Add(ttl))
	}
	e.add(AbandonedClaim, Error, usage, e.q.ToReleaseClaims(e.cleanOlderThan(AbandonedClaim, ClaimAge).Hint()),
		"%s may have no living owner. A claim is a server's lock on files, which are not read while it stays; "+
			"%s took the oldest %s ago, and %s",
		text.Count(usage.Nodes, "claim"), oldest.Owner(), text.Duration(e.Taken.Sub(oldest.Since)), expiry)
}

func mismatch[T comparable](list []string, name string, ddl, tree T) []string {
	if ddl == tree {
		return list
	}
	return append(list, fmt.Sprintf("%s is %v in the DDL and %v in metadata", name, ddl, tree))
}

// Count returns the number of findings of that severity or above.
func (s Survey) Count(severity Severity) int {
	count := 0
	for _, q := range s.Queues {
		for _, f := range q.Findings {
			if f.Severity.AtLeast(severity) {
				count++
			}
		}
	}
	return count
}
