package tests

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

func TestSecuredCluster(t *testing.T) {
	const mainIdentity, auxIdentity = "clickhouse:main-s3cret", "queues:aux-s3cret"
	o := onOwn(t, lab.Options{Ensembles: []lab.EnsembleOptions{
		{Name: "default", Secure: true, Root: "/prod/main", Identity: mainIdentity},
		{Name: "aux", Root: "/queues", Identity: auxIdentity},
	}})
	o.secrets = append(o.secrets, "main-s3cret", "aux-s3cret", "wr0ng")
	certs, files := o.cluster.Certs, t.TempDir()
	noError(t, lab.WriteFiles(files,
		map[string]string{
			"password": "\uFEFF" + lab.Password + "\r\n", "aux": auxIdentity + " \n", "wrong": "queues:wr0ng",
		}))
	q := o.busy(lab.QueueSpec{})

	// Given only the replicas and the server's config.
	fromConfig := o.as(lab.Mover, lab.NativeTLS).with("KEEPERMIG_KEEPER=",
		"KEEPERMIG_SERVER_CONFIG="+q.Replicas[0].Config)
	fromConfig.ok(q.planArgs()...)
	before := o.dump("aux", "/")
	fromConfig.fails(1, "access denied", append(applyPlan, "--keeper-identity-file", "aux="+files+"/wrong")...)
	fromConfig.with("KEEPERMIG_KEEPER_IDENTITY_AUX=queues:wr0ng").fails(1, "access denied", "inspect")
	fromConfig.with("KEEPERMIG_CLICKHOUSE_CA=").fails(1, "certificate", applyPlan...)
	fromConfig.fails(1, "Authentication failed", "inspect", "--clickhouse",
		"https://mover:wr0ng@"+q.Replicas[0].AddrOf(lab.HTTPS))
	o.same(before, o.dump("aux", "/"))
	if o.exists("default", q.Path+"/keepermig") {
		t.Fatal("a wrong password was caught only after a change")
	}
	fromConfig.ok(applyPlan...)

	// Given everything by flag, file and variable.
	byFlags := o.with("KEEPERMIG_CLICKHOUSE=https://mover@"+q.Replicas[0].AddrOf(lab.HTTPS)+" https://mover@"+
		q.Replicas[1].AddrOf(lab.HTTPS),
		"KEEPERMIG_CLICKHOUSE_PASSWORD_FILE="+files+"/password",
		"KEEPERMIG_CLICKHOUSE_CA="+certs.CA, "KEEPERMIG_KEEPER_TLS=default", "KEEPERMIG_KEEPER_CA="+certs.CA,
		"KEEPERMIG_KEEPER_IDENTITY="+mainIdentity, "KEEPERMIG_KEEPER_IDENTITY_FILE=aux="+files+"/aux")
	byFlags.fails(1, "Keeper default", "status", planFile) // it demands a client certificate
	byFlags.ok(append(applyAll, "--keeper-cert", certs.Cert, "--keeper-key", certs.Key)...)
	q.exact()
	q.livesOn("aux", "default")

	aux := o.cluster.Ensemble("aux")
	ours, _, err := aux.Conn.GetACL(aux.Root + q.Path + "/metadata")
	noError(t, err)
	theirs, _, err := aux.Conn.GetACL(aux.Root + "/clickhouse/sessions")
	noError(t, err)
	if !slices.Equal(ours, theirs) || ours[0].Scheme != "digest" {
		t.Fatalf("our nodes have the ACL %v, and the server's %v", ours, theirs)
	}
}

func TestSeveralHostsAndIPv6(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	six := must(lab.StartProxyOn("[::1]:0", o.cluster.Ensemble("default").Addrs()[0]))(t)
	defer six.Close()
	if got := o.inspect("--table", q.Name(), "--keeper",
		must(lab.FreeAddr())(t)+","+six.Addr()).Queues[0]; got.Processed != 10 {
		t.Fatalf("%+v", got)
	}
}

func TestKeeperWithAHandshakePassword(t *testing.T) {
	const main, aux = "m4in-handshake", "sixteen-bytes-4u"
	o := onOwn(t, lab.Options{Ensembles: []lab.EnsembleOptions{
		{Name: "default", Proxied: true, Password: main}, {Name: "aux", Proxied: true, Password: aux},
	}})
	o.secrets = append(o.secrets, main, aux, "wr0ng")
	q := o.busy(lab.QueueSpec{})
	o.with("KEEPERMIG_KEEPER=", "KEEPERMIG_SERVER_CONFIG="+q.Replicas[0].Config).ok(q.planArgs()...)

	bare := o.with("KEEPERMIG_KEEPER=" + o.cluster.Ensemble("default").Front.Addr() + " aux=" +
		o.cluster.Ensemble("aux").Front.Addr())
	bare.fails(1, "Keeper password", applyPlan...)
	bare.with("KEEPERMIG_KEEPER_PASSWORD=wr0ng").fails(1, "Keeper password", applyPlan...)
	bare.with("KEEPERMIG_KEEPER_PASSWORD=seventeen-wr0ng-x").fails(2, "16 bytes", applyPlan...)
	bare.fails(2, "cannot be read", append(applyPlan, "--keeper-password-file", main)...)
	file := filepath.Join(t.TempDir(), "aux")
	noError(t, os.WriteFile(file, []byte("\uFEFF"+aux+"\r\n"), 0o600))
	bare.with("KEEPERMIG_KEEPER_PASSWORD=" + main).ok(append(applyAll, "--keeper-password-file", "aux="+file)...)
	q.exact()
	q.livesOn("aux", "default")
}

// Real replicas listen on the same ports of different hosts, and system.clusters gives the plain native one.
func TestClusterFlagFindsTheReplicas(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: -1})
	ports := map[lab.Protocol]string{}
	for _, protocol := range []lab.Protocol{lab.Native, lab.HTTP, lab.NativeTLS, lab.HTTPS} {
		_, ports[protocol], _ = net.SplitHostPort(must(lab.FreeAddr())(t))
	}
	hosts, members := []string{"127.0.0.11", "127.0.0.12"}, ""
	for _, host := range hosts {
		members += "<replica><host>" + host + "</host><port>" + ports[lab.Native] + "</port></replica>"
	}
	for i, host := range hosts {
		name := fmt.Sprint("ch-", i+1)
		config := o.cluster.ServerConfig(name, o.cluster.KeeperSections()+"<remote_servers><main><shard>"+members+
			"</shard></main></remote_servers>")
		r := must(o.cluster.StartReplica(t.Context(), name, map[string]string{"config.xml": config}))(t)
		o.cluster.Replicas = append(o.cluster.Replicas, r)
		for protocol, port := range ports {
			relay := must(lab.Relay(net.JoinHostPort(host, port), r.AddrOf(protocol), nil))(t)
			t.Cleanup(func() { _ = relay.Close() })
		}
	}
	q := o.idle(lab.QueueSpec{UUID: "aaaaaaaa-1111-4222-8333-444444444444"})
	first := func(protocol lab.Protocol) string {
		r := q.Replicas[0]
		return strings.Replace(r.DSNFor(lab.Mover, protocol), r.AddrOf(protocol),
			net.JoinHostPort(hosts[0], ports[protocol]), 1)
	}
	for protocol := range ports {
		one := o.as(lab.Mover, protocol).with("KEEPERMIG_CLICKHOUSE=" + first(protocol))
		one.fails(3, "is also registered by ch-2", q.planArgs()...)
		one.fails(2, "has no cluster named other", q.planArgs("--cluster", "other")...)
		one.ok(q.planArgs("--cluster", "main")...)
	}
	// The first replica twice over is still one replica.
	o.as(lab.Mover, lab.NativeTLS).ok(append(applyAll, "--cluster", "main", "--clickhouse", first(lab.NativeTLS),
		"--clickhouse", q.Replicas[0].DSN)...)
	q.exact()
	q.livesOn("aux", "default")
}

// The registry holds hostName(), which here is not the FQDN.
func TestReplicaIsKnownByItsShortName(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	short, full := o.value(q.Replicas[0], "SELECT hostName()"), o.value(q.Replicas[0], "SELECT FQDN()")
	if short == full {
		t.Fatalf("the lab gives %s no domain", short)
	}
	// An entry of version 0 has no server UUID, so only the name says whose it is.
	q.register("0\n" + short + "\n11111111-2222-3333-4444-555555555555\n")
	o.contains(o.ok("inspect", "--table", q.Name()), "ghost-registration")
}

func TestAzureQueue(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.DefaultEngine(), lab.Engine265} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, sharedCluster(t, engine))
			o.secrets = append(o.secrets, lab.AzureKey)
			store := must(o.cluster.StartAzure(t.Context()))(t)
			t.Cleanup(store.Close)
			q := o.idle(lab.QueueSpec{Store: store, Where: lab.Backlog})
			noError(t, store.Delete(q.Bucket, q.Key(1)))
			q.load()
			o.ok("plan", "clean", "--table", q.Name(), "--only", "departed-files", "-o", "clean.json")
			o.contains(o.ok("apply", "clean.json", "--yes"), "1 stale znode")
			o.ok("files", "--table", q.Name(), "--state", "processing")
			q.plan()
			o.ok("apply", planFile, "--dry-run")
			o.ok(applyAll...)
			q.runs()
			q.livesOn("aux", "default")
			q.removeTombstone()
			o.ok(q.planArgs("--to", "default", "--mode", "ordered", "--attempts", "20", "-o", "back.json")...)
			o.ok("apply", "back.json", "--yes", "--through", "prune")
			q.exact()
			if !o.lacksAuxiliary() { // or else the conversion has stayed on one Keeper, and taken a new path
				q.livesOn("default", "aux")
			}
		})
	}
}
