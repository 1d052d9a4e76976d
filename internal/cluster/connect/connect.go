// Package connect turns the operator's flags, variables and files into a cluster.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package connect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/base/sqlfiles"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/serverconfig"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/keeper"
)

// standardConfigs are tried when neither a config nor a Keeper is named.
var standardConfigs = []string{"/etc/clickhouse-server/config.xml", "/etc/clickhouse-server/config.yaml"}

// Settings has the same fields as keepermig.Config, which documents them and is converted to this type.
type Settings struct {
	ClickHouse                                                          []string
	Cluster                                                             string
	ClickHousePasswordFile, ClickHouseCA, ClickHouseCert, ClickHouseKey string
	Keepers                                                             []string
	ServerConfig                                                        string
	KeeperIdentityFiles, KeeperPasswordFiles, KeeperTLS                 []string
	KeeperCA, KeeperCert, KeeperKey                                     string
	SecretsFrom                                                         []string
	Timeout                                                             time.Duration
	MaxListing                                                          int
	PlainReads                                                          bool
}

// Observer is told of every Keeper request.
type Observer func(ensemble string, purpose keeper.Purpose, err error)

// Open prepares the connections. It reaches a server only to find a cluster's
// other replicas, or to try the local one. observe may be nil.
func Open(ctx context.Context, s Settings, log progress.Reporter, observe Observer) (*survey.Cluster, error) {
	if s.Timeout <= 0 || s.MaxListing <= 0 {
		return nil, fault.BadInput("--timeout and --max-listing must be above zero")
	}
	server, err := s.serverConfig()
	if err != nil {
		return nil, fault.BadInput("%w", err)
	}
	cluster := &survey.Cluster{Log: log}
	if cluster.SecretFiles, err = secretFiles(s.SecretsFrom); err != nil {
		return nil, fault.BadInput("--secrets-from: %w", err)
	}
	cluster.RelayConfig = func(name string) keeper.Config {
		return observed(keeper.Config{Name: name, Patience: s.Timeout, MaxListing: s.MaxListing}, observe)
	}
	if cluster.Keepers, err = s.keepers(server, observe); err != nil {
		return nil, fault.BadInput("%w", err)
	}
	if cluster.Replicas, err = s.replicas(s.ClickHouse); err != nil {
		return nil, fault.BadInput("%w", err)
	}
	if len(s.ClickHouse) == 0 && server.LocalDSN != "" {
		cluster.Replicas = s.local(ctx, server.LocalDSN, log)
	}
	if s.Cluster != "" {
		err = addPeers(ctx, cluster, s.Cluster)
	}
	for _, r := range cluster.Replicas {
		r.SecretFiles = cluster.SecretFiles
	}
	return cluster, err
}

// secretFiles returns the SQL files that create a queue, among the given files and directories. Within a directory,
// later migrations come first.
func secretFiles(paths []string) (all []string, err error) {
	for _, path := range paths {
		files, err := sqlfiles.Read([]string{path})
		if err != nil {
			return nil, err
		}
		files = slices.DeleteFunc(files, func(f sqlfiles.File) bool { return len(f.Queues) == 0 })
		if len(files) == 0 {
			return nil, fmt.Errorf("%s has no CREATE TABLE with ENGINE = S3Queue or AzureQueue", path)
		}
		for _, f := range slices.Backward(files) {
			all = append(all, f.Path)
		}
	}
	return all, nil
}

func (s Settings) serverConfig() (serverconfig.Server, error) {
	file := s.ServerConfig
	for _, standard := range standardConfigs {
		if _, err := os.Stat(standard); file == "" && len(s.Keepers) == 0 && !errors.Is(err, os.ErrNotExist) {
			file = standard
		}
	}
	if file == "" {
		return serverconfig.Server{}, nil
	}
	return serverconfig.Load(file)
}

func (s Settings) replicas(dsns []string) ([]*clickhouse.Replica, error) {
	password, err := secret(s.ClickHousePasswordFile, "KEEPERMIG_CLICKHOUSE_PASSWORD")
	if err != nil {
		return nil, err
	}
	config, err := TLSFiles{CA: s.ClickHouseCA, Cert: s.ClickHouseCert, Key: s.ClickHouseKey}.load()
	if err != nil {
		return nil, err
	}
	var replicas []*clickhouse.Replica
	for _, dsn := range dsns {
		r, err := clickhouse.Open(clickhouse.Options{DSN: dsn, Password: password, TLS: config})
		if err != nil {
			return nil, err
		}
		replicas = append(replicas, r)
	}
	return replicas, nil
}

// local tries the server whose config was read, since we may be on its host.
func (s Settings) local(ctx context.Context, dsn string, log progress.Reporter) []*clickhouse.Replica {
	replicas, err := s.replicas([]string{dsn})
	if err == nil {
		_, err = replicas[0].Instance(ctx)
	}
	if err != nil {
		log.Warnf("no --clickhouse was given, and the local server cannot be used: %v", err)
		return nil
	}
	return replicas
}

func addPeers(ctx context.Context, cluster *survey.Cluster, name string) error {
	err := fault.BadInput("--cluster needs one replica to ask; add --clickhouse DSN")
	for _, r := range cluster.Replicas {
		var peers []*clickhouse.Replica
		if peers, err = r.Peers(ctx, name); errors.Is(err, clickhouse.ErrNoCluster) {
			return fault.BadInput("%w", err)
		}
		if err == nil {
			cluster.Replicas = append(cluster.Replicas, slices.DeleteFunc(peers, func(peer *clickhouse.Replica) bool {
				return slices.ContainsFunc(cluster.Replicas, func(known *clickhouse.Replica) bool {
					return known.Address == peer.Address
				})
			})...)
			break
		}
	}
	return err
}
