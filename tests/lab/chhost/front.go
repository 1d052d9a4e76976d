//go:build linux

package main

import (
	"encoding/binary"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
)

const hello = "SELECT displayName(), version(), revision(), timezone()"

// transportKeys are URL parameters of the HTTP interface that are not settings.
var transportKeys = []string{
	"query", "query_id", "quota_key", "database", "default_format", "client_protocol_version",
	"compress", "decompress", "enable_http_compression", "wait_end_of_query",
	"session_id", "session_timeout", "session_check",
}

// front is enough of ClickHouse's HTTP interface for clickhouse-go. It has no users.
type front struct {
	engine   *engine
	sessions sessions
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	sql := strings.TrimSpace(r.URL.Query().Get("query") + string(body))
	if sql == hello {
		_, _ = w.Write(f.helloBlock())
		return
	}
	var out []byte
	leave, err := f.sessions.enter(r.URL.Query())
	if err == nil {
		out, err = f.answer(r, sql)
		leave()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(out)
}

func (f *front) answer(r *http.Request, sql string) ([]byte, error) {
	// The engine keeps a query's context in thread-local storage.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	conn, err := f.engine.open()
	if err != nil {
		return nil, err
	}
	defer f.engine.close(conn)

	format, params := "TSV", map[string]string{}
	for key, values := range r.URL.Query() {
		name, isParam := strings.CutPrefix(key, "param_")
		switch {
		case isParam:
			params[name] = values[0]
		case key == "default_format":
			format = values[0]
		case !slices.Contains(transportKeys, key):
			value := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(values[0])
			if _, err := f.engine.run(conn, "SET "+key+" = '"+value+"'", "TSV", nil); err != nil {
				return nil, err
			}
		}
	}
	// On the embedded 26.5, DROP ... SYNC waits for ever.
	if strings.HasPrefix(sql, "DROP ") {
		sql = strings.TrimSuffix(sql, " SYNC")
	}
	return f.engine.run(conn, sql, format, params)
}

// helloBlock answers clickhouse-go's first query. Revision 0 makes the client
// read later Native replies as the engine writes them, without block headers.
func (f *front) helloBlock() []byte {
	text := func(b []byte, s string) []byte { return append(binary.AppendUvarint(b, uint64(len(s))), s...) }
	column := func(b []byte, name, kind string) []byte { return append(text(text(b, name), kind), 0) }
	b := []byte{1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0, 4, 1}
	b = text(column(b, "displayName()", "String"), "lab")
	b = text(column(b, "version()", "String"), f.engine.version)
	b = append(column(b, "revision()", "UInt32"), 0, 0, 0, 0)
	return text(column(b, "timezone()", "String"), "UTC")
}
