package clickhouse

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strconv"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// LogPosition is a server's own place in a Replicated database.
type LogPosition struct {
	Self s3queue.MemberName
	// Reached is the last entry of the database's log that this server has run, and End is the log's last entry.
	Reached, End int64
	Total        int
}

// LogPosition returns the server's place in a database's log. It fails if the server cannot read the database's Keeper.
func (r *Replica) LogPosition(ctx context.Context, database string) (LogPosition, error) {
	position, err := r.shownLogPosition(ctx, database)
	if Code(err) == CodeUnknownTable {
		position, err = r.logPositionInKeeper(ctx, database)
	}
	if err == nil && position.End == 0 {
		err = fmt.Errorf("ClickHouse at %s cannot read the log of the database %s; check that it reaches its Keeper",
			r.Address, database)
	}
	return position, err
}

func (r *Replica) shownLogPosition(ctx context.Context, database string) (p LogPosition, err error) {
	var shard, replica string
	var total int64
	err = r.one(ctx,
		`SELECT shard_name, replica_name, toInt64(log_ptr), toInt64(max_log_ptr), toInt64(total_replicas)
		FROM system.database_replicas WHERE zookeeper_exception = '' AND database = `+ddl.String(database),
		&shard, &replica, &p.Reached, &p.End, &total)
	p.Self, p.Total = s3queue.MemberName(shard+"|"+replica), int(total)
	return p, err
}

var replicatedArguments = regexp.MustCompile(`^Replicated\('([^']*)', '([^']*)', '([^']*)'\)`)

// logPositionInKeeper is for a server without system.database_replicas. It reads the same values from the database's
// znodes.
func (r *Replica) logPositionInKeeper(ctx context.Context, database string) (p LogPosition, err error) {
	ctx, cancel := limited(ctx, readTimeout)
	defer cancel()
	var engine, uuid string
	id, err := r.identify(ctx)
	if err == nil {
		err = r.readMacros(ctx, &id.Replica)
	}
	if err == nil {
		err = r.one(ctx, "SELECT engine_full, toString(uuid) FROM system.databases WHERE name = "+ddl.String(database),
			&engine, &uuid)
	}
	arguments := replicatedArguments.FindStringSubmatch(engine)
	if err != nil || arguments == nil {
		return p, err
	}
	expand := func(written string) string {
		return id.ExpandMacros(written, s3queue.Identity{Database: database, UUID: uuid})
	}
	root := path.Clean("/" + expand(arguments[1]))
	p.Self = s3queue.MemberName(expand(arguments[2]) + "|" + expand(arguments[3]))
	own := path.Join(root, "replicas", string(p.Self))
	err = r.KeeperChildren(ctx, s3queue.DefaultKeeper, []string{root, own}, func(n keeper.Node) error {
		switch number, _ := strconv.ParseInt(string(n.Data), 10, 64); n.Path {
		case root + "/max_log_ptr":
			p.End = number
		case root + "/replicas":
			p.Total = n.Stat.Children
		case own + "/log_ptr":
			p.Reached = number
		}
		return nil
	})
	return p, err
}
