package clickhouse

import (
	"context"
	"net"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// KeeperConnection is an ensemble that a server has connected to.
type KeeperConnection struct {
	Name string
	// Member is the address of the one member that the server is talking to.
	Member string
}

// KeeperConnections lists the ensembles that the server is connected to. It leaves out an auxiliary Keeper that no
// table has used since the server started.
func (r *Replica) KeeperConnections(ctx context.Context) (all []KeeperConnection, err error) {
	err = r.each(ctx, "SELECT name, host, toInt64(port) FROM system.zookeeper_connection ORDER BY name",
		func(scan scanner) error {
			var name, host string
			var port int64
			err := scan(&name, &host, &port)
			all = append(all, KeeperConnection{name, net.JoinHostPort(host, strconv.FormatInt(port, 10))})
			return err
		})
	return all, err
}

// ShowsKeepers says which Keepers the server's system.zookeeper can read. It asks no Keeper.
func (r *Replica) ShowsKeepers(ctx context.Context) (main, auxiliary bool, err error) {
	columns, err := r.columns(ctx, "zookeeper")
	return len(columns) > 0, slices.Contains(columns, "zookeeperName"), err
}

// KeeperChildren visits the children of some directories, as the server reads them from one of its Keepers.
// Their times are in whole seconds. Only ctx limits how long that takes.
func (r *Replica) KeeperChildren(
	ctx context.Context, ensemble string, dirs []string, visit func(keeper.Node) error,
) error {
	sql := `SELECT path, name, value, version, cversion, numChildren, czxid, pzxid, toInt64(ctime), toInt64(mtime),
		toBool(ephemeralOwner != 0) FROM system.zookeeper WHERE path IN ` + ddl.Strings(dirs)
	if ensemble != s3queue.DefaultKeeper {
		sql += " AND zookeeperName = " + ddl.String(ensemble)
	}
	return r.query(ctx, longTimeout, Statement{SQL: sql}, func(scan scanner) error {
		var dir, name, value string
		var s keeper.Stat
		var children int32
		var created, modified int64
		if err := scan(&dir, &name, &value, &s.Version, &s.ChildVersion, &children, &s.CreateZxid, &s.ChildZxid,
			&created, &modified, &s.Ephemeral); err != nil {
			return err
		}
		s.Children, s.Size = int(children), len(value)
		s.Created, s.Modified = time.Unix(created, 0), time.Unix(modified, 0)
		return visit(keeper.Node{Path: path.Join(dir, name), Data: []byte(value), Stat: s})
	})
}
