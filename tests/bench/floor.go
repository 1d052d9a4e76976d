package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/tests/lab"
)

// The floor is the bare operations with no other logic, and none of keepermig's code.
const (
	floorBatch    = 1000
	floorInFlight = 4
)

var be = binary.BigEndian

// bareReader sends batched reads, which the client library cannot.
type bareReader struct {
	conn net.Conn
	in   *bufio.Reader
}

func dialBare(addr string) (*bareReader, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	r := &bareReader{conn, bufio.NewReaderSize(conn, 1<<16)}
	hello := append(be.AppendUint32(make([]byte, 12), 30_000), make([]byte, 8)...)
	_, err = r.exchange(append(be.AppendUint32(hello, 16), make([]byte, 16)...))
	return r, err
}

func (r *bareReader) exchange(body []byte) ([]byte, error) {
	if _, err := r.conn.Write(append(be.AppendUint32(nil, uint32(len(body))), body...)); err != nil {
		return nil, err
	}
	var size [4]byte
	if _, err := io.ReadFull(r.in, size[:]); err != nil {
		return nil, err
	}
	reply := make([]byte, be.Uint32(size[:]))
	_, err := io.ReadFull(r.in, reply)
	return reply, err
}

// read fills payloads with those of the named children.
func (r *bareReader) read(dir string, names []string, payloads [][]byte) error {
	body := be.AppendUint32(be.AppendUint32(nil, 1), lab.OpMultiRead)
	for _, name := range names {
		body = be.AppendUint32(append(body, 0, 0, 0, 4, 0, 0xff, 0xff, 0xff, 0xff), uint32(len(dir)+1+len(name)))
		body = append(append(append(append(body, dir...), '/'), name...), 0)
	}
	reply, err := r.exchange(append(body, 0xff, 0xff, 0xff, 0xff, 1, 0xff, 0xff, 0xff, 0xff))
	if err != nil {
		return err
	}
	reply = reply[16:]
	for i := range names {
		if be.Uint32(reply) != 4 {
			return errors.New("a bare read failed")
		}
		size := int(be.Uint32(reply[9:]))
		payloads[i], reply = reply[13:13+size], reply[13+size+68:]
	}
	return nil
}

func readAll(addr, dir string, names []string) ([][]byte, error) {
	payloads := make([][]byte, len(names))
	var group errgroup.Group
	for worker := range floorInFlight {
		group.Go(func() error {
			r, err := dialBare(addr)
			if err != nil {
				return err
			}
			defer r.conn.Close()
			for at := worker * floorBatch; at < len(names) && err == nil; at += floorInFlight * floorBatch {
				err = r.read(dir, names[at:min(at+floorBatch, len(names))], payloads[at:])
			}
			return err
		})
	}
	return payloads, group.Wait()
}

// copyFloor lists and reads dir, creates it elsewhere and reads that back.
func copyFloor(from, to *lab.Ensemble, dir string) (time.Duration, error) {
	scratch := scratchFor(dir)
	start := time.Now()
	names, _, err := from.Conn.Children(dir)
	if err != nil {
		return 0, err
	}
	payloads, err := readAll(from.Addrs()[0], dir, names)
	if err == nil {
		err = to.Fill(scratch, len(names), func(i int) (string, string) { return names[i], string(payloads[i]) })
	}
	if err == nil {
		_, err = readAll(to.Addrs()[0], scratch, names)
	}
	if err != nil {
		return 0, err
	}
	took := time.Since(start)
	return took, deleteAll(to, scratch, names)
}

// deleteFloor fills a directory as the queue's was filled, and times the deletes alone.
func deleteFloor(e *lab.Ensemble, dir string, files int) (time.Duration, error) {
	scratch := scratchFor(dir)
	if err := e.Fill(scratch, files, trackedFile); err != nil {
		return 0, err
	}
	names, _, err := e.Conn.Children(scratch)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = deleteAll(e, scratch, names)
	return time.Since(start), err
}

// scratchFor keeps the path's length, which a server's work depends on.
func scratchFor(dir string) string { return "/_" + dir[2:] }

func deleteAll(e *lab.Ensemble, dir string, names []string) error {
	var group errgroup.Group
	group.SetLimit(floorInFlight)
	for batch := range slices.Chunk(names, floorBatch) {
		group.Go(func() error {
			requests := make([]any, len(batch))
			for i, name := range batch {
				requests[i] = &zk.DeleteRequest{Path: dir + "/" + name, Version: -1}
			}
			_, err := e.Conn.Multi(requests...)
			return err
		})
	}
	return group.Wait()
}
