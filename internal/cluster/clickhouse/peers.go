package clickhouse

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// member is a replica as system.clusters shows it. Its port is for the native protocol, and the table does not say
// whether that port uses TLS.
type member struct {
	host, port string
	local      bool
}

// Peers returns the other replicas of a cluster in the server's config, with
// this one's user and options.
func (r *Replica) Peers(ctx context.Context, cluster string) ([]*Replica, error) {
	var members []member
	if err := r.each(ctx,
		"SELECT DISTINCT host_name, toString(port), toBool(is_local) FROM system.clusters WHERE cluster = "+
			ddl.String(cluster),
		func(scan scanner) error {
			var m member
			err := scan(&m.host, &m.port, &m.local)
			members = append(members, m)
			return err
		}); err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("ClickHouse at %s %w named %s; see system.clusters", r.Address, ErrNoCluster, cluster)
	}
	peers := make([]*Replica, len(members))
	var dialing sync.WaitGroup
	for i, m := range members {
		if !m.local {
			dialing.Go(func() { peers[i] = r.reach(ctx, m.host, r.portsFor(m, members)) })
		}
	}
	dialing.Wait()
	return slices.DeleteFunc(peers, func(peer *Replica) bool { return peer == nil }), nil
}

// portsFor lists the ports at which a member may speak our protocol, the likeliest first.
func (r *Replica) portsFor(m member, members []member) []string {
	_, own, _ := net.SplitHostPort(r.Address)
	switch {
	// Several replicas on one host cannot all listen on our port.
	case slices.ContainsFunc(members, func(other member) bool { return other.host == m.host && other.port != m.port }):
		return []string{m.port}
	case r.options.Protocol == clickhouse.HTTP:
		return []string{own}
	// The cluster lists the port that we connected to, so its other ports probably use the same protocol and TLS
	// setting.
	case slices.ContainsFunc(members, func(other member) bool { return other.port == own }):
		return []string{m.port, own}
	case r.options.TLS != nil:
		return []string{own, m.port}
	}
	return []string{m.port, own}
}

// reach returns the replica at the first port that answers, or else at the first
// port, so that it is reported as down. It returns nil for this very replica.
func (r *Replica) reach(ctx context.Context, host string, ports []string) *Replica {
	var first *Replica
	for _, port := range slices.Compact(ports) {
		options := r.options
		options.Addr = []string{net.JoinHostPort(host, port)}
		if options.Addr[0] == r.Address {
			return nil
		}
		if options.TLS != nil {
			options.TLS = options.TLS.Clone()
			options.TLS.ServerName = ""
		}
		peer, err := open(options)
		if err == nil {
			_, err = peer.Instance(ctx)
		}
		if err == nil || Code(err) != 0 {
			return peer
		}
		if first == nil {
			first = peer
		}
	}
	return first
}
