//go:build linux

package main

import (
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/ebitengine/purego"
	"github.com/google/uuid"
)

// listenForEver ends in a query that never does, since the listeners close when it returns.
const listenForEver = `SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null`

// serve runs clickhouse-local, which has the server's own TCP and HTTP handlers.
// It returns only if the engine stops.
func serve(library string, args []string, lastListener string, id uuid.UUID) error {
	lib, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return err
	}
	var enableHandlers func(int32)
	var run func(argc int32, argv **byte) uintptr
	var resultError func(result uintptr) string
	purego.RegisterLibFunc(&enableHandlers, lib, "chdb_set_signal_handlers_enabled")
	purego.RegisterLibFunc(&run, lib, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, lib, "chdb_result_error")
	enableHandlers(0)

	state, err := openServerState(lib)
	if err != nil {
		return err
	}
	go state.setUp(id, func() bool { return listens(lastListener) })

	runtime.LockOSThread()
	args = append(args, "--query", listenForEver)
	argv := cStrings(args)
	result := run(int32(len(args)), &argv[0])
	runtime.KeepAlive(argv)
	return fmt.Errorf("the engine has stopped: %s", resultError(result))
}

func listens(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// cStrings returns a NULL-terminated array of C strings.
func cStrings(list []string) []*byte {
	out := make([]*byte, len(list)+1)
	for i, s := range list {
		out[i] = &append([]byte(s), 0)[0]
	}
	return out
}
