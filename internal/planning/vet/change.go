package vet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
)

// Verdict is what the bucket has shown of an alter or a rollback that may go ahead.
type Verdict struct {
	Evidence string
	// Effects say what follows from another glob.
	Effects []string
}

// Judge asks for a verdict on a job.
type Judge struct {
	*survey.Cluster
	Undo bool
	// ProvesAccess demands that the incoming table is seen to list its bucket, even if its arguments look the same.
	ProvesAccess bool
}

// Change makes the checks of a plan.Change on the live tables and a fresh listing. It changes nothing.
func (j Judge) Change(ctx context.Context, job plan.Job, st plan.State) (verdict Verdict, err error) {
	changes, err := job.Changes(st, j.Undo)
	if err != nil {
		return verdict, err
	}
	// Replicas are as a rule alike, and then the first speaks for all.
	judged := map[string]bool{}
	for _, change := range changes {
		views, err := j.Replica(change.Table.Address).ViewQueries(ctx, change.Table)
		if err != nil {
			return verdict, err
		}
		likeness := fmt.Sprint(change.Outgoing.Differences(change.Incoming, ddl.PathSetting), views)
		if judged[likeness] {
			continue
		}
		judged[likeness] = true
		own, err := (&hearing{Judge: j, Change: change}).hold(ctx)
		if err != nil {
			return verdict, err
		}
		if len(judged) == 1 {
			verdict = own
		}
	}
	return verdict, nil
}

// hearing is the judging of one replica's Change.
type hearing struct {
	Judge Judge
	plan.Change
	// parsesAlike says that both tables make the same rows of any object.
	parsesAlike bool
	// access is the incoming table's statement with its secrets, and objects what that lists.
	access  *ddl.Create
	objects survey.Objects
	reach   plan.Reach
	sample  sample
}

func (h *hearing) replica() *clickhouse.Replica { return h.Judge.Replica(h.Table.Address) }

func (h *hearing) hold(ctx context.Context) (verdict Verdict, err error) {
	if err := h.Check(); err != nil {
		return verdict, err
	}
	if h.parsesAlike, err = h.replica().SameColumns(ctx, h.Outgoing, h.Incoming); err != nil {
		return verdict, err
	}
	h.parsesAlike = h.parsesAlike && !h.ChangesParsing()
	hasOtherAccess := h.Job.Redefines() || (h.Resumes && h.Outgoing.Access() != h.Incoming.Access())
	if h.parsesAlike && !h.NeedsListing() && !hasOtherAccess {
		return verdict, nil
	}
	lack, err := h.lookIntoBucket(ctx)
	if err != nil {
		return verdict, err
	}
	if h.NeedsListing() {
		if err := h.CheckObjects(h.reach, time.Now()); err != nil {
			return verdict, err
		}
	}
	if h.ChangesObjects() {
		verdict.Effects = h.reach.Effects()
	}
	rehearsal := plan.Rehearsal{ParsesAlike: h.parsesAlike}
	if lack != "" && !h.parsesAlike {
		rehearsal.Lack, rehearsal.Untried = lack, lack
	} else if err := h.rehearse(ctx, &rehearsal); err != nil {
		return verdict, err
	}
	verdict.Evidence, err = h.CheckRows(rehearsal)
	return verdict, err
}

// lookIntoBucket lists what the checks need. If our user may not, it says why where a rehearsal is all that is missed.
func (h *hearing) lookIntoBucket(ctx context.Context) (lack string, err error) {
	if h.access, err = h.revealIncoming(ctx); err == nil {
		h.objects = h.Judge.Source(h.Table.Address, h.access, h.incomingFormat())
		if h.parsesAlike && !h.NeedsListing() {
			err = h.objects.Peek(ctx, 1, func(bucket.Object) {})
		} else {
			err = h.list(ctx)
		}
	}
	_, isHidden := errors.AsType[*clickhouse.Unrevealed](err)
	_, isMissing := errors.AsType[missing](err)
	mayNot := isHidden || isMissing || (clickhouse.Rejected(err) && !clickhouse.Faults(err))
	mustList := h.NeedsListing() || h.Judge.ProvesAccess || (!h.Undo && h.Outgoing.Access() != h.Incoming.Access())
	var why string
	var remedy text.Hint
	if mayNot {
		why, remedy = survey.Unlistable(err)
	}
	switch {
	case mayNot && mustList:
		return "", fault.Refuse(text.Hintf("To list the bucket, %s", remedy),
			"the change of %s must be checked against its bucket, but %s",
			h.Table.FullName(), why)
	case mayNot:
		return why + " (" + remedy.Text + ")", nil
	case clickhouse.Rejected(err):
		return "", h.CannotList(err)
	}
	return "", err
}

func (h *hearing) incomingFormat() string {
	return cmp.Or(h.Incoming.Format(), h.Queue.Metadata.Format)
}

// revealIncoming tries the file, then the incoming table itself, then the live table's secrets.
func (h *hearing) revealIncoming(ctx context.Context) (*ddl.Create, error) {
	address, waiting := h.Table.Address, h.Planned.Old
	var noFile error
	if !h.Undo {
		revealed, err := Statement(ctx, h.Judge.Cluster, h.Job, h.Planned.Table, address)
		if _, isMissing := errors.AsType[missing](err); !isMissing {
			return revealed, err
		}
		noFile, waiting = err, h.Planned.New
	}
	revealed, err := h.Judge.Reveal(ctx, address, waiting.UUID, h.Incoming.Masked())
	if _, isHidden := errors.AsType[*clickhouse.Unrevealed](err); !isHidden {
		return revealed, err
	}
	if h.Resumes {
		return nil, err
	}
	if live, hidden := h.revealOutgoing(ctx); hidden == nil && h.Outgoing.Access() == h.Incoming.Access() {
		if revealed, unlike := h.Incoming.Fill(live); unlike == nil {
			return revealed, nil
		}
	}
	return nil, cmp.Or(noFile, err)
}

func (h *hearing) revealOutgoing(ctx context.Context) (*ddl.Create, error) {
	if h.Resumes {
		return h.Outgoing.Fill(h.access)
	}
	var files []string
	if h.Undo && h.Job.Redefines() {
		files = []string{h.Job.Alteration.File}
	}
	return h.Judge.Reveal(ctx, h.Table.Address, h.Table.UUID, h.Table.DDL, files...)
}
