// Package plan has the values that package keepermig plans, saves and runs, and plans a migration from a survey that
// you already have. docs/library.md lists the names that later releases keep.
package plan

import (
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

type (
	// Plan is a list of Jobs, with an ID and Notes on what was left out. Its file is its JSON.
	Plan = plan.Plan
	// Job is the work on one tree. It has a Kind, a Source, a Target, Steps and Warnings, and the methods Name, Summary
	// and Locate.
	Job = plan.Job
	// Stage is how far a job has come, in the words of keepermig status.
	Stage = plan.Stage
	// Phase is a part of a migration that can be run on its own.
	Phase = plan.Phase
	// Vouch is the operator's word for something that keepermig cannot know.
	// Its value is the name of the flag that gives it, such as "accept-row-changes".
	Vouch = plan.Vouch

	// Migration is what the operator asks to have moved. Its fields are Tables, To, ToPath, Ordered, LeaveBehind and
	// KeepFence, which mean what the flags of plan migrate mean.
	Migration = op.Migration
	// Conversion is a Migration's choices for a queue that becomes ordered: Buckets, MaxDisorder, Attempts and Vouched.
	Conversion = plan.Conversion
	// Cleanup is what the operator asks to have removed. Its fields are Only and Criteria.
	// An OlderThan of zero means a day, and a negative one means no wait.
	Cleanup = op.Cleanup

	// Refusal is the error for something that cannot be proved safe. It has the Cause and the Remedy.
	Refusal = fault.Refusal
)

// The phases, in order.
const (
	// Prepare leaves ingestion running.
	Prepare = plan.Prepare
	// Cutover stops ingestion for seconds.
	Cutover = plan.Cutover
	// Prune removes the way back.
	Prune = plan.Prune
)

// ErrBadInput marks errors in what the operator gave: a name, a flag or a file.
var ErrBadInput = fault.ErrBadInput

// Migrate plans a migration without asking any server. The survey must cover the tables' trees and their targets.
func Migrate(s s3queue.Survey, m Migration) (Plan, error) { return m.From(s) }

// Fate is what becomes of a file that may or may not have been read: "read" or "skip".
type Fate = plan.Fate
