package clickhouse

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/ddl"
)

// Peers returns the other replicas of a cluster in the server's config, with
// this one's user and options. The config gives only native ports, so over HTTP
// each host is taken to listen on the same port as this one, unless it has
// several replicas, which cannot all do so.
func (r *Replica) Peers(ctx context.Context, cluster string) ([]*Replica, error) {
	_, ownPort, _ := net.SplitHostPort(r.Address)
	var peers []*Replica
	members := 0
	err := r.each(ctx, "SELECT DISTINCT host_name, toInt64(port), toBool(is_local), toBool(uniqExact(port) OVER (PARTITION BY host_name) > 1) "+
		"FROM system.clusters WHERE cluster = "+ddl.String(cluster), func(scan scanner) error {
		var host string
		var port int64
		var local, sharesHost bool
		if err := scan(&host, &port, &local, &sharesHost); err != nil {
			return err
		}
		members++
		options := r.options
		options.Addr = []string{net.JoinHostPort(host, ownPort)}
		if options.Protocol == clickhouse.Native || sharesHost {
			options.Addr[0] = net.JoinHostPort(host, strconv.FormatInt(port, 10))
		}
		if options.TLS != nil {
			options.TLS = options.TLS.Clone()
			options.TLS.ServerName = ""
		}
		if local || options.Addr[0] == r.Address {
			return nil
		}
		peer, err := open(options)
		peers = append(peers, peer)
		return err
	})
	if err == nil && members == 0 {
		err = fmt.Errorf("ClickHouse at %s %w named %s; see system.clusters", r.Address, ErrNoCluster, cluster)
	}
	return peers, err
}
