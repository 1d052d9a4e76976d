package tests

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/keepermig/keepermig/tests/lab"
)

// spy stands in front of a replica. edit may change a statement before it is passed on.
func (o *operator) spy(r *lab.Replica, edit func(sql string) string) *lab.Replica {
	return o.front(r, func(_ *http.Request, sql string) string { return edit(sql) })
}

// front is a spy that may change the request too.
func (o *operator) front(r *lab.Replica, edit func(request *http.Request, sql string) string) *lab.Replica {
	o.Helper()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Addr()})
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		mu.Lock()
		sql := edit(request, string(body))
		mu.Unlock()
		request.Body, request.ContentLength = io.NopCloser(strings.NewReader(sql)), int64(len(sql))
		proxy.ServeHTTP(w, request)
	}))
	o.Cleanup(server.Close)
	return &lab.Replica{
		DSN: strings.Replace(r.DSNFor(lab.Operator, lab.HTTP), r.Addr(), server.Listener.Addr().String(), 1),
	}
}

// spied returns the operator who reaches every replica through a spy.
func (o *operator) spied(edit func(sql string) string) *operator {
	o.Helper()
	var mu sync.Mutex
	var spies []*lab.Replica
	for _, r := range o.cluster.Replicas {
		spies = append(spies, o.spy(r, func(sql string) string {
			mu.Lock()
			defer mu.Unlock()
			return edit(sql)
		}))
	}
	return o.only(spies...)
}

// proxied returns the operator who reaches both Keepers through proxies.
func (o *operator) proxied() (through *operator, main, aux *lab.Proxy) {
	o.Helper()
	main = must(lab.StartProxy(o.cluster.Ensemble("default").Addrs()[0]))(o.T)
	aux = must(lab.StartProxy(o.cluster.Ensemble("aux").Addrs()[0]))(o.T)
	o.Cleanup(func() {
		main.Close()
		aux.Close()
		if empty := main.EmptyMultis.Load() + aux.EmptyMultis.Load(); empty > 0 {
			o.Errorf("%d empty multis were sent, and each would crash a ClickHouse Keeper", empty)
		}
	})
	return o.with("KEEPERMIG_KEEPER=" + main.Addr() + " aux=" + aux.Addr()), main, aux
}
