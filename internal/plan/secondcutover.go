package plan

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// An altered queue that keeps its keeper_path cannot have it while the old tree is the way back.
// So prune ends with a second cutover. That is a plain move, which no plan file lists:
// it follows from the alter job, and takes that job's place once the cluster shows it done.

// TemporarySuffix ends the path on which an altered queue runs while its own still holds the way back.
const TemporarySuffix = "_altering"

// Return is the table that a second cutover creates on the queue's own path.
type Return struct {
	KeeperPath string `json:"keeper_path"`
	UUID       string `json:"uuid"`
}

// HasSecondCutover reports whether the job's prune ends with a second cutover.
func (j Job) HasSecondCutover() bool {
	return j.Redefines() && len(j.Tables) > 0 && j.Tables[0].Return != nil
}

// IsSecondCutover reports whether the job is one that Onward has put in an alter job's place.
func (j Job) IsSecondCutover() bool { return j.altered != nil }

// Definition is the Alteration of an alter job or of its second cutover, or nil.
func (j Job) Definition() *Alteration {
	if j.altered != nil {
		return j.altered
	}
	return j.Alteration
}

// Overall is a stage of the job as a stage of all that was planned.
func (j Job) Overall(stage Stage) Stage {
	if (j.HasSecondCutover() && stage == Finished) ||
		(j.IsSecondCutover() && stage != Finished && !stage.Interrupted()) {
		return Pruning
	}
	return stage
}

// Onward returns the plan with each alter job replaced by its second cutover, where the survey shows that one is due.
func (p Plan) Onward(s s3queue.Survey) Plan {
	p.Jobs = slices.Clone(p.Jobs)
	for _, group := range p.Groups() {
		var jobs []Job
		for _, i := range group {
			jobs = append(jobs, p.Jobs[i])
		}
		for at, job := range Onward(jobs, s) {
			p.Jobs[group[at]] = job
		}
	}
	return p
}

// Onward returns the jobs that a group stands for now: themselves, or their second cutovers.
func Onward(group []Job, s s3queue.Survey) []Job {
	if group[0].HasSecondCutover() && isAtSecondCutover(group, s) {
		var second Plan
		for _, job := range group {
			second.Jobs = append(second.Jobs, job.secondCutover())
		}
		group = second.WithMembers(s).Jobs
	}
	if !group[0].IsSecondCutover() {
		return group
	}
	group = slices.Clone(group)
	for i := range group {
		group[i].follow(s)
	}
	return group
}

func isAtSecondCutover(group []Job, s s3queue.Survey) bool {
	done := true
	for _, job := range group {
		st := job.Locate(s)
		if job.secondHasBegun(st) {
			return true
		}
		seen := st.Source.Unread == "" && st.Target.Unread == "" && len(st.Answering().Tables) > 0
		// A mere lock is no work left to do: a run that was frozen may have taken it after the job had ended.
		isHeld := job.HoldOn(st.Source).Binding() || job.HoldOn(st.Target).Binding()
		done = done && seen && st.Stage == Finished && !isHeld
	}
	return done
}

func (j Job) secondID() string { return j.PlanID + "-return" }

// SecondSpare is a table's Spare in the job's second cutover.
func (j Job) SecondSpare(t Table) string { return t.Name + ddl.SpareInfix + j.PlanID[len(j.PlanID)-8:] }

// secondHasBegun needs only Keeper or only one replica, since that cutover may have stopped the queue.
func (j Job) secondHasBegun(st State) bool {
	isHeld := func(q s3queue.Queue) bool { return q.Hold != nil && q.Hold.Plan == j.secondID() }
	return isHeld(st.Source) || isHeld(st.Target) ||
		slices.ContainsFunc(st.Answering().Tables, func(t TableState) bool {
			isMark := func(name string) bool { return strings.Contains(name, t.SuccessorUUID) }
			return t.On.Has(t.Return.UUID) || slices.ContainsFunc(t.On.Placeholders, isMark)
		})
}

func (j Job) secondCutover() Job {
	second := Job{
		PlanID: j.secondID(), Kind: KindMove, Source: j.Target, Target: j.Source,
		Mode: j.Mode, Metadata: j.Metadata, Size: j.Size, Vouched: j.Vouched, altered: j.Alteration,
	}
	var joined []s3queue.MemberName
	for _, t := range j.Tables {
		if t.Joined {
			joined = append(joined, t.Member)
			continue
		}
		if create, err := ddl.Parse(j.Alteration.DDL); err == nil {
			t.DDL = create.Rewrite(ddl.Name(t.Database, t.Name),
				[]ddl.Setting{{Name: ddl.PathSetting, Value: ddl.String(t.KeeperPath)}})
		}
		t.Spare = j.SecondSpare(t)
		t.UUID, t.SuccessorUUID = t.SuccessorUUID, t.Return.UUID
		t.KeeperPath = t.Return.KeeperPath
		t.Return = nil
		second.Tables = append(second.Tables, t)
	}
	if j.Replication != nil {
		second.Replication = &Replication{Members: slices.Clone(j.Replication.Members)}
		second.Replication.Members = slices.DeleteFunc(second.Replication.Members, func(name s3queue.MemberName) bool {
			return slices.Contains(joined, name)
		})
	}
	second.Steps = second.MoveSteps()
	return second
}

// follow takes the altered queue as it is now. Days may have passed since the plan, and its views may well have
// changed.
func (j *Job) follow(s s3queue.Survey) {
	st := j.Locate(s)
	for _, q := range []s3queue.Queue{st.Target, st.Source} {
		if q.Mode != "" {
			j.Metadata = string(q.RawMetadata)
		}
	}
	j.Tables = slices.Clone(j.Tables)
	for i, t := range st.Tables {
		if now := t.Old.Table; now != nil && now.Name == t.Name {
			if len(now.Views) > 0 { // with none left, it is not seen to work
				j.Tables[i].Views = now.Views
			}
			if !st.Stage.Interrupted() && st.Source.Unread == "" {
				j.Tables[i].DDL = now.DDL
			}
		}
	}
}

// changesToAltered is changesTo for a second cutover. The operator may have tuned the queue since the alter, so only
// the hash ring is compared: the way in which the queue is stopped depends on it.
func (c Checker) changesToAltered(t TableState) string {
	planned, err := ddl.Parse(c.altered.DDL)
	if err == nil && c.State.Stage != CuttingOver && planned.UsesHashRing() != t.Old.Table.HashRing {
		return ddl.HashRingSetting + " is not as in " + c.altered.File
	}
	return ""
}
