package clickhouse

import (
	"context"

	"github.com/keepermig/keepermig/internal/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

func (r *Replica) granted(ctx context.Context, grant string) (bool, error) {
	var granted uint8
	err := r.one(ctx, "CHECK GRANT "+grant, &granted)
	return granted == 1, err
}

// Grants lists what stopping a table needs and, with recreate, replacing it.
// The spare name differs for each plan, so the grants are on the database.
func Grants(t s3queue.Table, canPause, recreate bool) []string {
	database := ddl.Identifier(t.Database) + ".*"
	grants := []string{
		"SHOW TABLES ON *.*", "SELECT ON system.background_schedule_pool", "SELECT ON system.detached_tables", "SELECT ON system.processes",
		"ALTER SETTINGS, CREATE TABLE, DROP TABLE ON " + database, "TABLE ENGINE ON " + t.Engine,
	}
	if canPause {
		grants = append(grants, "SYSTEM STREAMING ENGINES ON "+database)
	}
	if recreate {
		grants = append(grants, "SHOW COLUMNS, SELECT, INSERT ON "+database)
	}
	return grants
}

// MissingGrants returns a GRANT statement for each of the grants that our user lacks.
func (r *Replica) MissingGrants(ctx context.Context, grants []string) ([]string, error) {
	var user string
	if err := r.one(ctx, "SELECT currentUser()", &user); err != nil {
		return nil, err
	}
	var missing []string
	for _, grant := range grants {
		// A server that cannot be asked will say so when the statement runs.
		if granted, err := r.granted(ctx, grant); err == nil && !granted {
			missing = append(missing, "GRANT "+grant+" TO "+ddl.Identifier(user))
		} else if err != nil && !Rejected(err) {
			return nil, err
		}
	}
	return missing, nil
}
