//go:build linux

package main

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/ebitengine/purego"
	"github.com/google/uuid"
)

// clickhouse-server's main sets a few variables that clickhouse-local leaves
// alone. This file sets them in our own process, so that the library behaves as
// a server does. No code of the engine is changed.
//
// The offsets are from the load address. They hold only for the 26.7 library
// whose checksum is pinned in engines.go.
const (
	globalContextAt = 0x21C1B568
	catalogAt       = 0x228ABE00
	serverUUIDAt    = 0x228A3A48
	// Poco's handler of stray exceptions, and its default one, which only logs.
	errorHandlerAt, defaultErrorHandlerAt = 0x229677A8, 0x229677D8
	// The functions that return, and size, the pool that creates a new database replica's tables.
	tablePoolAt, initializePoolAt = 0xF1CE5C0, 0xF1CD280

	// These are offsets within the context's shared part, and within the catalog.
	interserverHostAt, interserverPortAt = 0x150, 0x168
	replicatedDDLAllowedAt               = 0x910
)

var native = binary.NativeEndian

// serverState is the loaded library's memory.
type serverState struct {
	base  uintptr
	load  func(to *byte, from, size uintptr)
	store func(to uintptr, from *byte, size uintptr)
}

func openServerState(lib uintptr) (*serverState, error) {
	libc, err := purego.Dlopen("libc.so.6", purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	s := &serverState{}
	purego.RegisterLibFunc(&s.load, libc, "memcpy")
	purego.RegisterLibFunc(&s.store, libc, "memcpy")
	s.base = s.pointer(lib) // a handle is a link_map, which starts with the load address
	return s, nil
}

func (s *serverState) pointer(at uintptr) uintptr {
	var word [8]byte
	s.load(&word[0], at, uintptr(len(word)))
	return uintptr(native.Uint64(word[:]))
}

func (s *serverState) write(at uintptr, data []byte) { s.store(at, &data[0], uintptr(len(data))) }

// setUp runs beside the engine's start-up, which overwrites some of the values
// once, and so keeps writing them until the engine listens.
func (s *serverState) setUp(id uuid.UUID, listening func() bool) {
	for s.pointer(s.base+globalContextAt) == 0 || s.pointer(s.base+catalogAt) == 0 {
		s.identify(id)
		time.Sleep(100 * time.Microsecond)
	}
	s.allowReplication()
	for done := false; !done; time.Sleep(time.Millisecond) {
		done = listening()
		s.identify(id)
		s.surviveStrayExceptions()
	}
}

// identify writes the UUID as the engine keeps it: in two little-endian halves.
func (s *serverState) identify(id uuid.UUID) {
	slices.Reverse(id[:8])
	slices.Reverse(id[8:])
	s.write(s.base+serverUUIDAt, id[:])
}

// surviveStrayExceptions keeps the engine from aborting when a native client is killed.
func (s *serverState) surviveStrayExceptions() {
	if handler := s.pointer(s.base + defaultErrorHandlerAt); handler != 0 {
		s.write(s.base+errorHandlerAt, native.AppendUint64(nil, uint64(handler)))
	}
}

// allowReplication lets Replicated databases and tables start. Nothing listens on the port.
func (s *serverState) allowReplication() {
	const host, port = "127.0.0.1", 9009
	shared := s.pointer(s.pointer(s.base + globalContextAt))
	shortString := make([]byte, 24)
	shortString[len(shortString)-1] = byte(copy(shortString, host))
	s.write(shared+interserverHostAt, shortString)
	s.write(shared+interserverPortAt, native.AppendUint16(nil, port))
	s.write(s.pointer(s.base+catalogAt)+replicatedDDLAllowedAt, []byte{1})

	const threads, freeThreads, queueSize = 2, 0, 1000
	pool, _, _ := purego.SyscallN(s.base + tablePoolAt)
	purego.SyscallN(s.base+initializePoolAt, pool, threads, freeThreads, queueSize)
}
