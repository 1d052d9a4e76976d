package clickhouse

import (
	"context"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// ddlTimeout is how long a statement in a Replicated database waits for the other
// replicas. We send 0, and wait for each ourselves.
const ddlTimeout = "distributed_ddl_task_timeout"

// Membership lists the replicas of a Replicated database.
func (r *Replica) Membership(ctx context.Context, database string) (s3queue.Membership, error) {
	standing, err := r.LogPosition(ctx, database)
	if err != nil {
		return s3queue.Membership{}, err
	}
	membership := s3queue.Membership{Self: standing.Self, Total: standing.Total}
	// The all_groups cluster exists only if the replicas are divided into groups. It then lists all the replicas.
	err = r.each(ctx, `SELECT concat(database_shard_name, '|', database_replica_name) AS member,
			toBool(max(ifNull(is_active, 1))), max(ifNull(toInt64(replication_lag), 1))
		FROM system.clusters WHERE cluster IN `+ddl.Strings([]string{database, "all_groups." + database})+
		` AND database_replica_name != ''
		GROUP BY member ORDER BY member`, func(scan scanner) error {
		var name string
		var m s3queue.Member
		err := scan(&name, &m.Active, &m.Behind)
		m.Name = s3queue.MemberName(name)
		membership.Members = append(membership.Members, m)
		return err
	})
	return membership, err
}

// replicatedObstacles notes what would keep a table of a Replicated database from being stopped.
func (v *Vetter) replicatedObstacles(ctx context.Context, t *s3queue.Table, needs Needs) error {
	if timeout := v.profile[ddlTimeout]; timeout.fixed && timeout.value != "0" {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf(
				"our user may not set %s on %s, so a statement on %s would wait for replicas that are down",
				ddlTimeout, t.Host, t.FullName()),
			Remedy: text.Plain("Use a user whose profile allows that"),
		})
	}
	if !needs.Stop {
		return nil
	}
	const allowDetach = "database_replicated_allow_detach_permanently"
	err := v.probe(t, "system.server_settings", func() error {
		return v.replica.one(ctx, `SELECT toBool(count()) FROM system.server_settings
			WHERE name = '`+allowDetach+`' AND value IN ('0', 'false')`, &v.forbidsDetach)
	})
	if v.forbidsDetach {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf(
				"%s has %s = 0. It would refuse to detach %s, and only after it has shut the table down",
				t.Host, allowDetach, t.FullName()),
			Remedy: text.Plain("Set that server setting to 1 in the config of every replica, and restart them"),
		})
	}
	return err
}
