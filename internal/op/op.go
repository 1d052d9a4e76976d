// Package op has the operations: the things that a plan can do. Each is one type in one file, which plans itself,
// checks that its job still holds, describes itself, and gives package protocol a recipe. CONTRIBUTING.md says how to
// add one.
//
// No other package asks which operation a job is. They call Decode, and use what that returns.
//
// It may import plan, protocol, s3queue, keeper and the base, cluster, diagnosis and planning packages, and runs no
// plan.
package op

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// Operation is a job, with the code that knows what the job means.
type Operation interface {
	protocol.Operation
	// Steps lists the job's steps, as the plan file must have them.
	Steps() []plan.Step
	Describe() Description
	// LargestListing is the most names that the job would ask Keeper for in one request.
	LargestListing(plan.State) int64
	// hasItsParts reports whether a stored job has what the operation reads. No other method is called unless it has.
	hasItsParts() bool
}

// Description is what the reports say of a job.
type Description struct {
	// Label is a word or two for the job's row, and Summary a sentence.
	Label, Summary string
	// Stages has the operation's own words for those stages at which the usual words do not fit.
	Stages map[plan.Stage]string
	// Result, if set, says what a run has deleted or written, given the count and the job's stage. It may return "".
	Result func(nodes int64, stage plan.Stage) string
	// AfterRollback, if set, replaces the usual words after a rollback. It follows the queue's name.
	AfterRollback string
	// Afterwards, if set, says what the operator does once the job is finished.
	Afterwards text.Hint
	// TableSettings, if set, is the clause with which the operator must create a table once the job is done.
	TableSettings string
}

// storedName is how a plan file names an operation. The code is that of the job's Rule, if it has one.
type storedName struct {
	kind plan.Kind
	code s3queue.Code
}

var decoders = map[storedName]func(plan.Job) Operation{}

// register tells Decode of an operation. Each operation's file calls it from init.
func register(kind plan.Kind, code s3queue.Code, decode func(plan.Job) Operation) {
	name := storedName{kind, code}
	if decoders[name] != nil {
		panic(fmt.Sprintf("two operations are registered as %v", name))
	}
	decoders[name] = decode
}

func decoderOf(job plan.Job) func(plan.Job) Operation {
	name := storedName{kind: job.Kind}
	if job.Rule != nil {
		name.code = job.Rule.Code
	}
	return decoders[name]
}

// Decode returns the operation of a job that has come from planning, or whose plan has passed Validate.
func Decode(job plan.Job) Operation {
	if job.IsSecondCutover() {
		return secondCutover{move{replacement{job}}}
	}
	decode := decoderOf(job)
	if decode == nil {
		panic(fmt.Sprintf("no operation is registered for the kind %s and the rule %v", job.Kind, job.Rule))
	}
	return decode(job)
}

// ForProtocol is Decode as a protocol.Decoder.
func ForProtocol(job plan.Job) protocol.Operation { return Decode(job) }

// Machine returns the protocol's machine for one of a plan's groups of jobs.
func Machine(jobs []plan.Job) (protocol.Machine, error) { return protocol.For(jobs, ForProtocol) }

// Validate returns an error that matches fault.ErrBadInput unless keepermig could have made each of a plan's jobs.
func Validate(p plan.Plan) error {
	for i, job := range p.Jobs {
		if flaw := flawOf(job, p.ID); flaw != "" {
			return fault.BadInput("job %d of the plan is not one that keepermig makes, since %s; make a new one", i+1,
				flaw)
		}
	}
	return nil
}

func flawOf(job plan.Job, planID string) string {
	switch decode := decoderOf(job); {
	case job.PlanID != planID:
		return "it belongs to another plan"
	case decode == nil && job.Rule != nil:
		return "its rule " + string(job.Rule.Code) + " is not known"
	case decode == nil || !decode(job).hasItsParts():
		return "its parts are not those of its kind"
	case !slices.Equal(job.Steps, decode(job).Steps()):
		return "its steps are not those of its kind"
	}
	return job.Flaw()
}

// parts says which of its optional parts a job has, beside a Rule.
type parts struct{ conversion, alteration, selection, backup, repair, pause, recovery bool }

func partsOf(job plan.Job) parts {
	return parts{
		conversion: job.Conversion != nil, alteration: job.Alteration != nil, backup: job.Backup != nil,
		selection: job.Rule != nil && job.Rule.Selection != nil, repair: job.Repair != nil,
		pause: job.Pause != nil, recovery: job.Recovery != nil,
	}
}

// Seal returns a plan as it is saved or handed to a caller.
func Seal(p plan.Plan) plan.Plan {
	return p.Sealed(func(job plan.Job) string { return Decode(job).Describe().Summary })
}

const (
	// stallingListing is a little under the 50 MiB of unsent replies at which a
	// ClickHouse Keeper starts no other request.
	stallingListing = 2_500_000
	stallWarning    = "One listing of this tree can stall a ClickHouse Keeper for all its clients, replication included"
)

// WarningsAt returns the job's warnings, with the one on the size of a listing as it is now.
func WarningsAt(j plan.Job, st plan.State) []string {
	warnings := slices.DeleteFunc(slices.Clone(j.Warnings), func(w string) bool {
		return strings.HasPrefix(w, stallWarning)
	})
	if names := Decode(j).LargestListing(st); names > stallingListing {
		warnings = append(warnings,
			fmt.Sprintf("%s, until it has been sent: a directory has %s, which is one reply of about %s. "+
				"Choose a quiet time, and run keepermig close to Keeper.",
				stallWarning, text.Count(names, "znode"), text.Bytes(names*plan.BytesPerListedName)))
	}
	return warnings
}

// The functions below word the parts of a Summary.

func hostsOf(job plan.Job) string {
	var hosts []string
	for _, t := range job.Tables {
		hosts = append(hosts, t.Host)
	}
	return strings.Join(hosts, ", ")
}

// where names the Keeper even if it is the default one.
func where(l s3queue.Location) string { return l.Keeper + ":" + l.Path }

func sizeOf(job plan.Job) string {
	return text.Count(job.Size.Nodes, "znode") + ", " + text.Bytes(job.Size.Bytes)
}
