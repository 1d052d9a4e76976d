package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Options describe a cluster. The zero value is two 26.7 replicas with the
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
	options.Engine = cmp.Or(options.Engine, Engine267)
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
		c.Ensembles = append(c.Ensembles, e)
		group.Go(func() error { return c.startEnsemble(ctx, e) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	c.Replicas = make([]*Replica, max(0, cmp.Or(c.options.Replicas, 2)))
	for i := range c.Replicas {
		group.Go(func() (err error) {
			host := fmt.Sprintf("ch-%d", i+1)
			config := c.ServerConfig(host, c.KeeperSections()+c.options.Config)
			c.Replicas[i], err = c.StartReplica(ctx, host, map[string]string{"config.xml": config})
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
	dir := filepath.Join(c.Dir, host)
	spec := ReplicaSpec{
		Dir: dir, Host: host, Engine: c.options.Engine, Config: filepath.Join(dir, "config.xml"), Env: env,
	}
	if c.options.SharedHostName {
		spec.Host = ""
	}
	if err := WriteFiles(dir, files); err != nil {
		return nil, err
	}
	if err := c.giveListeners(&spec); err != nil {
		return nil, err
	}
	server, err := c.options.Backend.Replica(ctx, spec)
	if err != nil {
		return nil, err
	}
	r, err := connectReplica(server, spec, c.Certs)
	c.track(r)
	return r, err
}

func (c *Cluster) giveListeners(spec *ReplicaSpec) (err error) {
	if spec.HTTP, err = FreeAddr(); err != nil || !c.options.Backend.Listens(spec.Engine) {
		return err
	}
	if spec.Native, err = FreeAddr(); err != nil {
		return err
	}
	return writeListenerConfig(*spec, append(standardUsers(), c.options.Users...))
}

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
