package op

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/backupdir"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file plans the restore of one backup or of a directory, and brings each up to date where it can.

// Restore asks for backups to be written back.
type Restore struct {
	// From is a backup's file, or a directory that backup --all has filled.
	From string
	// To and ToPath name another Keeper or path than the one that it was taken from.
	To, ToPath string
	// Open lets tables read from a tree that would otherwise come back paused.
	Open bool
	// ForgetHosts are servers that are gone for good.
	ForgetHosts []string
	Recovering
}

// Restorations is the Request to restore some backups that have been verified.
type Restorations struct {
	all []Restoration
	// fromDirectory leaves out the backups whose trees are not gone.
	fromDirectory bool
	Restore
}

func (Restorations) validate() (survey.Need, error) { return survey.NeedKeeper, nil }

// Read verifies the backups.
func (r Restore) Read() (Restorations, error) {
	request := Restorations{Restore: r}
	if r.From == "" {
		return request, fault.BadInput("give --from BACKUP; a plan's backups are in the .run directory beside it")
	}
	to, err := destination(r.To, r.ToPath)
	if err != nil {
		return request, err
	}
	files := []string{r.From}
	if info, err := os.Stat(r.From); err == nil && info.IsDir() {
		if files, err = backupdir.Newest(r.From); err != nil {
			return request, err
		}
		request.fromDirectory = true
	}
	if len(files) > 1 && to.Path != "" {
		return request, fault.BadInput("--to-path is for a single tree, and %s has backups of %d", r.From, len(files))
	}
	for _, file := range files {
		one, err := readBackup(file, r.Open)
		if err == nil && to != (s3queue.Location{}) {
			one, err = elsewhere(one, to, r.Open)
		}
		if one.ForgetHosts = r.ForgetHosts; err != nil {
			return request, err
		}
		if r.Open && !one.Open {
			return request, fault.BadInput("--open is for the backup of a whole tree, and %s has only a part of one; "+
				"leave the flag out", file)
		}
		request.all = append(request.all, one)
	}
	return request, nil
}

func (r Restorations) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	s, err := ask(ctx, c, r.ForgetHosts, "--forget-host")
	for i := 0; err == nil && i < len(r.all); i++ {
		err = r.all[i].readTrees(ctx, c, &s)
	}
	var registered []s3queue.Registration
	for _, one := range r.all {
		registered = append(registered, s3queue.Queue{Registry: one.Registry}.Entries()...)
	}
	err = cmp.Or(err, checkForgottenHosts(c, s, r.ForgetHosts, registered))
	var queues []lag.Subject
	if err == nil && len(s.Replicas) > 0 && slices.ContainsFunc(r.all, func(one Restoration) bool {
		return one.mayCatchUp(s)
	}) {
		_, queues, err = findQueues(ctx, c, choice.Choice{})
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.New(s.Taken)
	var refusals plan.Refusals
	for _, one := range r.all {
		if why := one.whyUnwanted(s); r.fromDirectory && why != "" {
			p.Notes = append(p.Notes, text.Hintf("%s is left alone, since %s.", one.Tree, why))
			continue
		}
		job, err := one.job(p.ID, s)
		if queue, found := witnessAmong(queues, job); err == nil && found && one.mayCatchUp(s) {
			job, err = one.caughtUp(ctx, c, s, r.recovering(job, s, queue.Name, !one.Open))
		}
		if err == nil {
			p.Jobs, p.Notes = append(p.Jobs, job), append(p.Notes, one.notes(job)...)
		}
		if err := refusals.Keep(s.Queue(one.Tree).Names(), err); err != nil {
			return plan.Plan{}, err
		}
	}
	if len(refusals.Refused) == 0 {
		if err := noteOtherLostTrees(&p, queues); err != nil {
			return plan.Plan{}, err
		}
	}
	return sealVetted(ctx, c, s, p, refusals.Refused)
}

// whyUnwanted says why one of a directory's backups need not be restored, or "".
func (r Restoration) whyUnwanted(s s3queue.Survey) string {
	q := s.Queue(r.Tree)
	if q.Mode != "" || q.Tombstone != nil {
		return "its tree is still in Keeper"
	}
	owners := (s3queue.Queue{Registry: r.Registry}).Entries()
	for _, replica := range s.Replicas {
		at := slices.IndexFunc(replica.Tables, func(t s3queue.Table) bool { return backupdir.IsNamedFor(r.File, t) })
		if len(q.Tables) == 0 && r.From == nil && at >= 0 && slices.ContainsFunc(owners, replica.Wrote) {
			t := replica.Tables[at]
			return t.FullName() + " has moved to " + t.Location.String() + " after that backup was taken"
		}
	}
	return ""
}

// noteOtherLostTrees keeps a restore from passing for the cure of a queue that it does not bring back.
// It refuses a plan that would bring back none.
func noteOtherLostTrees(p *plan.Plan, queues []lag.Subject) error {
	for _, q := range queues {
		isRestored := slices.ContainsFunc(p.Jobs, func(job plan.Job) bool { return job.Source == q.Tree.Location })
		if q.Tree.Exists || q.Tree.Unread != "" || q.Tree.Path == "" || isRestored {
			continue
		}
		cause := fmt.Sprintf("%s has lost its tree at %s, and no given backup is of that path", q.Name, q.Tree.Location)
		remedy := text.Hintf("To work out its progress without a backup: %s",
			text.Keepermig("plan rebuild --table "+text.Shell(q.Name)+" -o rebuild.json"))
		if len(p.Jobs) == 0 {
			return fault.Refuse(remedy, "%s", cause)
		}
		p.Notes = append(p.Notes, text.Hintf("%s. %s", cause, remedy))
	}
	return nil
}

func (r Restoration) readTrees(ctx context.Context, c *survey.Cluster, s *s3queue.Survey) error {
	_, err := c.Keeper(ctx, r.Tree.Keeper)
	if err == nil {
		err = c.ReadTrees(ctx, s, []s3queue.Location{r.Tree}, survey.Scope{})
	}
	// The first round may find a tombstone. A Keeper that is lost, which is why people restore, shows no twin.
	for round := 0; round < 2 && err == nil && r.Open; round++ {
		err = c.ReadTrees(ctx, s, slices.DeleteFunc(r.twins(*s), func(at s3queue.Location) bool {
			return !c.Answers(ctx, at.Keeper)
		}), survey.Scope{})
	}
	return err
}

// mayCatchUp reports whether the restore should add what has been read since the backup, if a table is there to ask.
// A tree that comes back paused with no table on it gets that as it is resumed.
func (r Restoration) mayCatchUp(s s3queue.Survey) bool {
	q := s.Queue(r.Tree)
	return isWhole(r.Backup) && r.Purpose != string(s3queue.Fenced) && q.Mode == "" && (r.Open || len(q.Tables) > 0)
}

// caughtUp completes the job of a restore that has a queue to ask.
func (r Restoration) caughtUp(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, job plan.Job,
) (plan.Job, error) {
	backup, err := keeper.OpenBackup(r.File)
	if err != nil {
		return job, err
	}
	if job.LeftBehind, err = r.unaskedOwners(s); err != nil {
		return job, err
	}
	for _, t := range job.Tables {
		if create, err := ddl.Parse(t.DDL); err == nil &&
			!slices.Equal(create.ColumnNames(), s3queue.ColumnsIn(r.Metadata)) {
			return job, fault.Refuse(
				text.Keepermig("plan rebuild --table "+text.Shell(t.FullName())+" -o rebuild.json"),
				"%s has other columns than when %s was taken, and could not be attached to that tree", t.FullName(),
				r.File)
		}
	}
	var added s3queue.Usage
	job.Recovery, added, err = planRecovery(ctx, c, job, backup)
	job.Size = s3queue.Usage{Nodes: job.Size.Nodes + added.Nodes, Bytes: job.Size.Bytes + added.Bytes}
	job.Warnings = r.warnings(s, true)
	return job, err
}

// unaskedOwners returns the backup's registered tables whose servers are gone for good.
// It refuses if there are others.
func (r Restoration) unaskedOwners(s s3queue.Survey) (gone []s3queue.Registration, err error) {
	for _, entry := range (s3queue.Queue{Registry: r.Registry}).Entries() {
		switch {
		case slices.ContainsFunc(s.Replicas, func(asked s3queue.Replica) bool {
			return asked.Wrote(entry) || asked.Host == entry.Host
		}):
		case slices.Contains(r.ForgetHosts, entry.Host):
			gone = append(gone, entry)
		default:
			return nil, fault.Refuse(
				"Add it with --clickhouse, or pass --forget-host "+text.Shell(entry.Host)+" if it is gone for good",
				"%s also had the queue when %s was taken, and may have read files since", entry.Host, r.File)
		}
	}
	return gone, nil
}
