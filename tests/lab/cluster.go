package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Options describe a cluster. The zero value is two replicas of the DefaultEngine with the
// ensembles "default" and "aux".
type Options struct {
	Backend Backend
	Engine  Engine
	// Replicas is the number of servers; a negative number means none.
	Replicas  int
	Ensembles []EnsembleOptions
	// HideSecrets leaves display_secrets_in_show_and_select off.
	HideSecrets bool
	// SharedHostName gives all replicas the machine's host name.
	SharedHostName bool
	// Users are added to the standard ones.
	Users []User
	// Config is added to each replica's main config.
	Config string
}

// Cluster is a running lab.
type Cluster struct {
	Dir       string
	Ensembles []*Ensemble
	Replicas  []*Replica
	S3        *S3
	Certs     *Certificates

	options Options
	mu      sync.Mutex
	servers []Server
}

// Start brings a cluster up, installing what the machine lacks.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.Backend == nil {
		options.Backend = DefaultBackend()
	}
	if options.Ensembles == nil {
		options.Ensembles = []EnsembleOptions{{Name: "default"}, {Name: "aux"}}
	}
	options.Engine = cmp.Or(options.Engine, DefaultEngine())
	dir, err := os.MkdirTemp("", "keepermig-lab-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, S3: StartS3(), options: options}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.Certs, err = NewCertificates(filepath.Join(c.Dir, "tls")); err != nil {
		return err
	}
	var group errgroup.Group
	for _, o := range c.options.Ensembles {
		e := &Ensemble{EnsembleOptions: o}
		e.Proxied = e.Proxied || (c.options.Engine == Engine248 && !e.Secure) // see createifmissing.go
		c.Ensembles = append(c.Ensembles, e)
		group.Go(func() error { return c.startEnsemble(ctx, e) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	c.Replicas = make([]*Replica, max(0, cmp.Or(c.options.Replicas, 2)))
	specs := make([]ReplicaSpec, len(c.Replicas))
	for i := range specs {
		if specs[i], err = c.newSpec(fmt.Sprintf("ch-%d", i+1), c.options.Engine); err != nil {
			return err
		}
	}
	for i, spec := range specs {
		group.Go(func() (err error) {
			config := c.ServerConfig(filepath.Base(spec.Dir), c.KeeperSections()+c.options.Config)
			files := map[string]string{"config.xml": config}
			if c.options.Backend.IsServer(spec.Engine) {
				files[clusterFile] = clusterConfig(specs)
			}
			c.Replicas[i], err = c.startReplica(ctx, spec, files)
			return err
		})
	}
	return group.Wait()
}

func (c *Cluster) track(servers ...Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers = append(c.servers, servers...)
}

func (c *Cluster) startEnsemble(ctx context.Context, e *Ensemble) (err error) {
	spec := KeeperSpec{Dir: filepath.Join(c.Dir, "keeper-"+e.Name), Members: e.Size, HeapMB: e.HeapMB}
	if e.Secure {
		spec.TLS = c.Certs
	}
	e.Members, err = c.options.Backend.Keepers(ctx, spec)
	c.track(e.Members...)
	if err != nil {
		return err
	}
	if e.Proxied {
		if e.Front, err = StartProxy(e.Members[0].Addr()); err != nil {
			return err
		}
		e.Front.SetPassword(e.Password)
	}
	return e.connect(c.Certs)
}

// StartReplica starts one more server from the given config files, of which
// config.xml is the main one. The server stops with the cluster.
func (c *Cluster) StartReplica(
	ctx context.Context, host string, files map[string]string, env ...string,
) (*Replica, error) {
	spec, err := c.newSpec(host, c.options.Engine)
	if err != nil {
		return nil, err
	}
	spec.Env = env
	return c.startReplica(ctx, spec, files)
}

func (c *Cluster) newSpec(host string, engine Engine) (spec ReplicaSpec, err error) {
	dir := filepath.Join(c.Dir, host)
	spec = ReplicaSpec{Dir: dir, Host: host, Engine: engine, Config: filepath.Join(dir, "config.xml")}
	if c.options.SharedHostName {
		spec.Host = ""
	}
	if spec.HTTP, err = FreeAddr(); err == nil && c.options.Backend.Listens(engine) {
		spec.Native, err = FreeAddr()
	}
	return spec, err
}

func (c *Cluster) startReplica(ctx context.Context, spec ReplicaSpec, files map[string]string) (*Replica, error) {
	if err := WriteFiles(spec.Dir, files); err != nil {
		return nil, err
	}
	if spec.Native != "" {
		users := append(standardUsers(), c.options.Users...)
		if err := writeListenerConfig(spec, users, c.options.Backend.IsServer(spec.Engine)); err != nil {
			return nil, err
		}
	}
	server, err := c.options.Backend.Replica(ctx, spec)
	if err != nil {
		return nil, err
	}
	r, err := connectReplica(server, spec, c.Certs)
	c.track(r)
	return r, err
}

// Upgrade shuts a replica down, and starts another release on its data. It keeps its addresses, if it can.
func (c *Cluster) Upgrade(ctx context.Context, r *Replica, engine Engine) error {
	r.Stop()
	spec := r.spec
	if spec.Engine = engine; !c.options.Backend.Listens(engine) {
		spec.Native = ""
	}
	if !c.options.Backend.IsServer(engine) {
		if err := removeServersOwnFiles(spec.Dir); err != nil {
			return err
		}
	}
	upgraded, err := c.startReplica(ctx, spec, nil)
	if err == nil {
		r.Close()
		*r = *upgraded
	}
	return err
}

// removeServersOwnFiles removes what only clickhouse-server can start on.
func removeServersOwnFiles(dir string) (err error) {
	names := []string{clusterFile, listenersFile, "data/status", "data/data/system"}
	for _, database := range []string{"system", "default", "information_schema", "INFORMATION_SCHEMA"} {
		names = append(names, "data/metadata/"+database, "data/metadata/"+database+".sql")
	}
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}

// Engine is the release that the cluster was started with.
func (c *Cluster) Engine() Engine { return c.options.Engine }

// Ensemble returns the ensemble of that name, or nil.
func (c *Cluster) Ensemble(name string) *Ensemble {
	for _, e := range c.Ensembles {
		if e.Name == name {
			return e
		}
	}
	return nil
}

// Env is the environment that points keepermig at the cluster.
func (c *Cluster) Env() []string { return c.EnvFor(Operator, Native) }

// EnvFor is Env for another user or protocol.
func (c *Cluster) EnvFor(user string, protocol Protocol) []string {
	var dsns, keepers []string
	for _, r := range c.Replicas {
		dsns = append(dsns, r.DSNFor(user, protocol))
	}
	for _, e := range c.Ensembles {
		keepers = append(keepers, e.Flag())
	}
	return []string{"KEEPERMIG_CLICKHOUSE=" + strings.Join(dsns, " "), "KEEPERMIG_KEEPER=" + strings.Join(keepers, " ")}
}

// Close stops every server and removes the cluster's files.
func (c *Cluster) Close() {
	for _, e := range c.Ensembles {
		if e.Conn != nil {
			e.Conn.Close()
		}
		if e.Front != nil {
			e.Front.Close()
		}
	}
	for _, s := range c.servers {
		s.Close()
	}
	c.S3.Close()
	_ = os.RemoveAll(c.Dir)
}
