package tests

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

func TestSecuredCluster(t *testing.T) {
	const password, mainIdentity, auxIdentity = "ch-p4ss/word", "clickhouse:main-s3cret", "queues:aux-s3cret"
	o := onOwn(t, lab.Options{Password: password, HTTPS: true, Ensembles: []lab.EnsembleOptions{
		{Name: "default", Secure: true, Root: "/prod/main", Identity: mainIdentity}, {Name: "aux", Root: "/queues", Identity: auxIdentity},
	}})
	o.secrets = append(o.secrets, "p4ss", "main-s3cret", "aux-s3cret", "wr0ng")
	certs, files := o.cluster.Certs, t.TempDir()
	noError(t, lab.WriteFiles(files, map[string]string{"password": "\uFEFF" + password + "\r\n", "aux": auxIdentity + " \n", "wrong": "queues:wr0ng"}))
	q := o.busy(lab.QueueSpec{})

	// Given only the replicas and the server's config.
	fromConfig := o.with("KEEPERMIG_KEEPER=", "KEEPERMIG_SERVER_CONFIG="+q.Replicas[0].Config, "KEEPERMIG_CLICKHOUSE_CA="+certs.CA)
	fromConfig.ok(q.planArgs()...)
	before := o.dump("aux", "/")
	fromConfig.fails(1, "access denied", append(applyMove, "--keeper-identity-file", "aux="+files+"/wrong")...)
	fromConfig.with("KEEPERMIG_KEEPER_IDENTITY_AUX=queues:wr0ng").fails(1, "access denied", "inspect")
	fromConfig.with("KEEPERMIG_CLICKHOUSE_CA=").fails(1, "certificate", applyMove...)
	fromConfig.fails(1, "Authentication failed", "inspect", "--clickhouse", "https://default:wr0ng@"+q.Replicas[0].Addr())
	if o.same(before, o.dump("aux", "/")); o.exists("default", q.Path+"/keepermig") {
		t.Fatal("a wrong password was caught only after a change")
	}
	fromConfig.ok(applyMove...)

	// Given everything by flag, file and variable.
	byFlags := o.with("KEEPERMIG_CLICKHOUSE=https://"+q.Replicas[0].Addr()+" https://"+q.Replicas[1].Addr(), "KEEPERMIG_CLICKHOUSE_PASSWORD_FILE="+files+"/password",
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
	if noError(t, err); !slices.Equal(ours, theirs) || ours[0].Scheme != "digest" {
		t.Fatalf("our nodes have the ACL %v, and the server's %v", ours, theirs)
	}
}

func TestSeveralHostsAndIPv6(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	six := must(lab.StartProxyOn("[::1]:0", o.cluster.Ensemble("default").Addrs()[0]))(t)
	defer six.Close()
	if got := o.inspect("--table", q.Name(), "--keeper", must(lab.FreeAddr())(t)+","+six.Addr()).Queues[0]; got.Processed != 10 {
		t.Fatalf("%+v", got)
	}
}

func TestClusterFlagFindsTheReplicas(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: -1})
	_, port, _ := net.SplitHostPort(must(lab.FreeAddr())(t))
	hosts, members := []string{"127.0.0.11", "127.0.0.12"}, ""
	for _, host := range hosts {
		members += "<replica><host>" + host + "</host><port>9001</port></replica>"
	}
	for i, host := range hosts {
		name := fmt.Sprint("ch-", i+1)
		config := o.cluster.ServerConfig(name, o.cluster.KeeperSections()+"<remote_servers><main><shard>"+members+"</shard></main></remote_servers>")
		r := must(o.cluster.StartReplica(t.Context(), name, map[string]string{"config.xml": config}))(t)
		o.cluster.Replicas = append(o.cluster.Replicas, r)
		// Real replicas listen on one port of different hosts.
		front := &httptest.Server{
			Listener: must(net.Listen("tcp", net.JoinHostPort(host, port)))(t),
			Config:   &http.Server{Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Addr()})},
		}
		front.Start()
		defer front.Close()
	}
	q := o.idle(lab.QueueSpec{UUID: "aaaaaaaa-1111-4222-8333-444444444444"})
	one := o.with("KEEPERMIG_CLICKHOUSE=http://" + net.JoinHostPort(hosts[0], port))
	one.fails(3, "is also registered by ch-2", q.planArgs()...)
	one.fails(2, "has no cluster named other", q.planArgs("--cluster", "other")...)
	one.ok(q.planArgs("--cluster", "main")...)
	// The first replica twice over is still one replica.
	one.ok(append(applyAll, "--cluster", "main", "--clickhouse", "http://"+net.JoinHostPort(hosts[0], port), "--clickhouse", q.Replicas[0].DSN)...)
	q.exact()
	q.livesOn("aux", "default")
}

// The lab's engine has no users, so its answer to the real question is turned round.
func TestMissingGrantsAreListed(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	restricted := o.spy(q.Replicas[1], func(sql string) string {
		if strings.HasPrefix(sql, "CHECK GRANT") {
			if answer, err := q.Replicas[1].Value(t.Context(), sql); err != nil || answer != "1" {
				t.Errorf("the engine does not understand %s: %v", sql, err)
			}
		}
		if strings.HasPrefix(sql, "CHECK GRANT") && (strings.Contains(sql, "DROP") || strings.Contains(sql, "STREAMING")) {
			return "SELECT 0"
		}
		return sql
	})
	o.only(q.Replicas[0], restricted).fails(3, fmt.Sprintf("GRANT ALTER SETTINGS, CREATE TABLE, DROP TABLE ON `%s`.* TO `default`; GRANT SYSTEM STREAMING ENGINES ON", q.Database), q.planArgs()...)
}

func TestAzureQueue(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.Engine267, lab.Engine265} {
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
			o.contains(o.ok("apply", "clean.json", "--yes"), "1 removed")
			o.ok("files", "--table", q.Name(), "--state", "processing")
			q.plan()
			o.ok("apply", planFile, "--dry-run")
			o.ok(applyAll...)
			q.runs()
			q.livesOn("aux", "default")
			o.ok(q.planArgs("--to", "default", "--mode", "ordered", "--attempts", "20", "-o", "back.json")...)
			o.ok("apply", "back.json", "--yes", "--through", "prune")
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}
