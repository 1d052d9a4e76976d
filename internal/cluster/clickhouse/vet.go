package clickhouse

import (
	"context"
	"fmt"
	"math"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Needs is what a plan will ask of a table's server.
type Needs struct {
	// Stop drains and detaches the table, and attaches it again.
	Stop bool
	// Create, Exchange and Drop make a table beside it, swap the two, and remove one.
	Create, Exchange, Drop bool
}

// privileges lists the needed privileges one by one, so that a refusal names only the missing ones. They are on the
// whole database, because the spare name differs for each plan.
func (n Needs) privileges(t s3queue.Table, create *ddl.Create, canPause bool) []string {
	var all []string
	add := func(needed bool, privilege, on string) {
		if needed {
			all = append(all, privilege+" ON "+on)
		}
	}
	database, builds := ddl.Identifier(t.Database)+".*", n.Stop || n.Create
	add(n.Stop && !t.Traits.FinishesFiles, "ALTER SETTINGS", database)
	add(builds || n.Exchange, "CREATE TABLE", database)
	add(n.Stop || n.Exchange || n.Drop, "DROP TABLE", database)
	add(n.Exchange, "SELECT", database)
	add(n.Exchange, "INSERT", database)
	add(n.Stop && canPause, "SYSTEM STREAMING ENGINES", database)
	add(builds, "TABLE ENGINE", t.Engine)
	add(builds && create.Collection() != "", "NAMED COLLECTION", ddl.Identifier(create.Collection()))
	return all
}

// Vetter finds, by reading alone, what would make a plan's statements fail on
// one replica. It asks each question once, however many tables raise it.
type Vetter struct {
	replica  *Replica
	server   s3queue.Replica
	shortens string
	// voidLease is what would keep a lease from lapsing.
	voidLease s3queue.Obstacle
	// forbidsDetach says that the server refuses to detach a table of a Replicated database.
	forbidsDetach bool
	profile       map[string]setting
	granted       map[string]bool
	probed        map[string]error
	// dependents holds, by UUID, the tables that cannot load without a queue.
	dependents map[string][]string
}

const (
	referentialCheck = "check_referential_table_dependencies"
	loadingCheck     = "check_table_dependencies"
	nullEngines      = "restore_replace_external_engines_to_null"
	ignoredDrops     = "ignore_drop_queries_probability"
)

// Vetter reads our user's profile, and what depends on the queues that it will be asked about.
func (r *Replica) Vetter(ctx context.Context, server s3queue.Replica, queues []s3queue.Table) (*Vetter, error) {
	id, err := r.identify(ctx)
	if err != nil {
		return nil, err
	}
	v := &Vetter{
		replica: r, server: server, shortens: id.shortens, granted: map[string]bool{},
		probed: map[string]error{}, dependents: map[string][]string{},
	}
	if v.profile, err = r.profile(ctx, "readonly", "allow_ddl", tagSetting, hiveSetting, ddlTimeout,
		referentialCheck, loadingCheck, nullEngines, ignoredDrops); err != nil {
		return nil, err
	}
	if v.voidLease, err = r.leaseObstacle(ctx, id.Host); err != nil {
		return nil, err
	}
	which := "database IN " + r.storedDatabases()
	if len(queues) == 1 {
		which = "database = " + ddl.String(queues[0].Database) + " AND name = " + ddl.String(queues[0].Name)
	}
	return v, r.each(ctx,
		`SELECT toString(uuid), arrayMap((d, t) -> concat(d, '.', t),
				loading_dependent_database, loading_dependent_table)
		FROM system.tables WHERE engine LIKE '%Queue' AND `+which, func(scan scanner) error {
			var uuid string
			var dependents []string
			err := scan(&uuid, &dependents)
			v.dependents[uuid] = dependents
			return err
		})
}

// Vet fills in a table's MissingGrants and Obstacles.
func (v *Vetter) Vet(ctx context.Context, t *s3queue.Table, needs Needs) error {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return fmt.Errorf("the DDL of %s on %s cannot be read: %w", t.FullName(), t.Host, err)
	}
	t.Obstacles = append(t.Obstacles, v.profileObstacles(*t, create, needs)...)
	for _, privilege := range needs.privileges(*t, create, v.server.CanPauseIn(t.Database)) {
		if err := v.checkGrant(ctx, t, privilege); err != nil {
			return err
		}
	}
	// Every run looks in system.processes for statements that an earlier run has left running.
	if err := v.probe(t, "system.processes", func() error {
		_, err := v.replica.Busy(ctx, "keepermig")
		return err
	}); err != nil {
		return err
	}
	if t.DatabaseEngine == s3queue.ReplicatedEngine {
		if err := v.replicatedObstacles(ctx, t, needs); err != nil {
			return err
		}
	}
	if !needs.Stop {
		return nil
	}
	if err := v.checkDirectReaders(ctx, t); err != nil {
		return err
	}
	if t.Traits.FinishesFiles {
		return nil
	}
	return v.checkDrain(ctx, t)
}

// checkDirectReaders looks for queries that SELECT from the queue itself, which a drain does not see. A DETACH would
// cut such a query off in the middle of a file.
func (v *Vetter) checkDirectReaders(ctx context.Context, t *s3queue.Table) error {
	if t.CommitsOnSelect {
		create, err := ddl.Parse(t.DDL)
		if err != nil {
			return err
		}
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("%s on %s has %s = 1, so any SELECT can be reading a file when the queue is stopped. "+
				"That file's rows would arrive twice", t.FullName(), t.Host, ddl.SelectCommitsSetting),
			Remedy: text.Plain("Stop the jobs that select from the queue until the plan has run, and run this on " +
				"each replica first: " +
				create.Turn(text.SQLName(t.Database, t.Name), false, ddl.SelectCommitsSetting)),
		})
		return nil
	}
	queryID, err := v.replica.DirectReader(ctx, *t)
	if queryID != "" {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("the query %s on %s is reading files through %s, "+
				"and would be cut off in the middle of one",
				queryID, t.Host, t.FullName()),
			Remedy: text.Plain("Wait until that query has ended"),
		})
	}
	return ifKept(err)
}

func (v *Vetter) profileObstacles(t s3queue.Table, create *ddl.Create, needs Needs) []s3queue.Obstacle {
	var all []s3queue.Obstacle
	add := func(holds bool, remedy, format string, args ...any) {
		if holds {
			all = append(all, s3queue.Obstacle{Cause: fmt.Sprintf(format, args...), Remedy: text.Plain(remedy)})
		}
	}
	const otherUser = "Use a user whose profile allows that"
	readonly, hive, removes := v.profile["readonly"].value, v.profile[hiveSetting], needs.Stop || needs.Exchange
	add(readonly != "0", otherUser, "our user has readonly = %s on %s, so it may not change %s", readonly, t.Host,
		t.FullName())
	add(!ddl.IsOn(v.profile["allow_ddl"].value), otherUser, "our user has allow_ddl = 0 on %s, so it may not change %s",
		t.Host, t.FullName())
	add(v.shortens != "", otherUser, "our user's profile on %s can cut short what it sees of %s (%s)", t.Host,
		t.FullName(), v.shortens)
	for _, name := range []string{nullEngines, ignoredDrops} {
		value := v.profile[name].value
		add(value != "" && value != "0", "Turn it off in our user's profile, or add ?"+name+"=0 to each DSN",
			"our user has %s = %s on %s, with which a CREATE or a DROP does not do what it says",
			name, value, t.Host)
	}
	add(v.profile[tagSetting].fixed, otherUser,
		"our user may not set %s on %s, which keepermig needs to find statements that an interrupted run has left "+
			"running", tagSetting, t.Host)
	add(v.voidLease.Cause != "", v.voidLease.Remedy.Text, "%s", v.voidLease.Cause)
	add(create.IsHivePartitioned() && hive.fixed && !ddl.IsOn(hive.value), otherUser,
		"our user may not set %s on %s, which %s needs", hiveSetting, t.Host, t.FullName())
	add(removes && ddl.IsOn(v.profile[referentialCheck].value),
		"Turn it off in our user's profile, or add ?"+referentialCheck+"=0 to each DSN",
		"our user has %s = 1 on %s. The server would refuse to detach %s, and the failed DETACH can leave the queue "+
			"shut down",
		referentialCheck, t.Host, t.FullName())
	add(removes && ddl.IsOn(v.profile[loadingCheck].value) && len(v.dependents[t.UUID]) > 0,
		"First change each dependent table or dictionary so that it no longer uses the queue",
		"%v on %s cannot load without %s, so the server would refuse to detach the queue",
		v.dependents[t.UUID], t.Host, t.FullName())
	return all
}

func (v *Vetter) checkGrant(ctx context.Context, t *s3queue.Table, privilege string) error {
	if _, asked := v.granted[privilege]; !asked {
		granted, err := v.replica.granted(ctx, privilege)
		if err != nil && !Rejected(err) {
			return err
		}
		// If the server cannot check the grant, the trial CREATE shows whether it is missing, before any queue is
		// stopped.
		v.granted[privilege] = granted || err != nil
	}
	if !v.granted[privilege] {
		t.MissingGrants = append(t.MissingGrants, v.replica.grant(privilege))
	}
	return nil
}

// probe reads a system table once. If the read fails, probe notes that on every queue table for which it is called.
func (v *Vetter) probe(t *s3queue.Table, what string, read func() error) error {
	if _, asked := v.probed[what]; !asked {
		v.probed[what] = read()
	}
	err := v.probed[what]
	return noteRejection(t, err, s3queue.Obstacle{
		Cause: fmt.Sprintf("%s cannot be seen on %s, so nothing would prove that %s has stopped cleanly (%v)",
			what, t.Host, t.FullName(), err),
		Remedy: text.Plain("Upgrade that server; inspect, backup and the clean-ups that stop no table work without " +
			"an upgrade"),
	})
}

// checkDrain checks that the server shows what a drain must watch: the streaming tasks and, without SYSTEM PAUSE, the
// open files.
func (v *Vetter) checkDrain(ctx context.Context, t *s3queue.Table) error {
	const tasks = "the streaming tasks"
	err := v.probe(t, tasks, func() error { _, err := v.replica.Tasks(ctx, t.UUID); return err })
	if err == nil && !v.server.CanPauseIn(t.Database) {
		err = v.probe(t, "the open files of "+t.Engine, func() error {
			_, err := v.replica.Reads(ctx, t.Engine, t.Location, math.MaxInt64)
			return err
		})
	}
	if err != nil || v.probed[tasks] != nil || t.NotLoaded {
		return err
	}
	seen, err := v.replica.AwaitTasks(ctx, t.UUID)
	if err == nil && seen == nil {
		t.Obstacles = append(t.Obstacles, UnseenTasks(t.FullName(), t.Host))
	}
	return err
}

// UnseenTasks is the obstacle of a queue that shows no streaming task.
func UnseenTasks(table, host string) s3queue.Obstacle {
	return s3queue.Obstacle{
		Cause: fmt.Sprintf(
			"the streaming tasks of %s cannot be seen on %s, so nothing would prove that no file is half read",
			table, host),
		Remedy: text.Plain("Check that the table has started, and that our user sees it in " +
			"system.background_schedule_pool"),
	}
}
