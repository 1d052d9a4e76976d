package keeper

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

// Operation codes. The list has no write: writes stay on the client library.
const (
	opGetData   = 4
	opSync      = 9
	opPing      = 11
	opChildren  = 12
	opMultiRead = 22
	opAuth      = 100
	opClose     = -11

	xidPing = -2
	xidAuth = -4
)

var be = binary.BigEndian

// readConn is a read-only connection of our own, used by one goroutine at a time.
// It exists because the library can neither batch reads nor stream a listing.
type readConn struct {
	socket net.Conn
	in     *bufio.Reader
	out    []byte
	xid    int32
	// epoch is the client's epoch when this connection last synced.
	epoch             int64
	lastPing, lastUse time.Time
}

func (c Config) openReadConn(ctx context.Context, m Member) (*readConn, error) {
	socket, err := c.dialMember(ctx, m)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrUnreachable, err)
	}
	w := &readConn{socket: socket, in: bufio.NewReaderSize(socket, 64<<10), epoch: -1, lastPing: time.Now()}
	if err := w.handshake(c.Password, c.Identity); err != nil {
		_ = socket.Close()
		return nil, translate(err)
	}
	return w, nil
}

func (w *readConn) handshake(password, identity Secret) error {
	_ = w.socket.SetDeadline(time.Now().Add(dialTimeout))
	hello := be.AppendUint32(make([]byte, 12), uint32(sessionTimeout.Milliseconds()))
	padded := make([]byte, MaxPassword)
	copy(padded, password)
	hello = appendText(append(hello, make([]byte, 8)...), string(padded))
	if _, err := w.socket.Write(append(be.AppendUint32(nil, uint32(len(hello))), hello...)); err != nil {
		return err
	}
	reply := openFrame(w.in)
	reply.int32()
	if reply.int32() <= 0 && reply.err == nil {
		return fmt.Errorf("%w (the session was refused)", ErrUnreachable)
	}
	if err := reply.finish(); err != nil || identity == "" {
		return err
	}
	w.queue(xidAuth, opAuth, appendText(appendText(make([]byte, 4), "digest"), string(identity)))
	return w.exchange(xidAuth, func(*frame) {})
}

func appendText(b []byte, s string) []byte { return append(be.AppendUint32(b, uint32(len(s))), s...) }

func (w *readConn) queue(xid, op int32, body []byte) {
	w.out = be.AppendUint32(w.out, uint32(8+len(body)))
	w.out = append(be.AppendUint32(be.AppendUint32(w.out, uint32(xid)), uint32(op)), body...)
}

// read is a request, with the function that decodes its reply.
type read struct {
	op     int32
	body   []byte
	decode func(*frame)
}

// request sends reads together, and returns the result of the last one. If an earlier read finds no node, that error is
// ignored. A sync or a ping that is due travels in the same packet, so neither costs a round trip.
func (w *readConn) request(ctx context.Context, limit time.Duration, epoch int64, reads []read) (err error) {
	w.lastUse = time.Now()
	_ = w.socket.SetDeadline(w.lastUse.Add(limit))
	defer context.AfterFunc(ctx, func() { _ = w.socket.SetDeadline(time.Unix(0, 0)) })()
	// ClickHouse Keeper does not count reads as a sign of life.
	if time.Since(w.lastPing) > sessionTimeout/10 {
		w.queue(xidPing, opPing, nil)
		w.lastPing = w.lastUse
	}
	if w.epoch < epoch {
		w.xid++
		w.queue(w.xid, opSync, appendText(nil, "/"))
		w.epoch = epoch
	}
	first := w.xid + 1
	for _, r := range reads {
		w.xid++
		w.queue(w.xid, r.op, r.body)
	}
	for i := 0; i < len(reads) && (err == nil || errors.Is(translate(err), ErrNoNode)); i++ {
		err = w.exchange(first+int32(i), reads[i].decode)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return translate(err)
}

// exchange flushes the queue and reads replies up to the one for xid.
func (w *readConn) exchange(xid int32, decode func(*frame)) error {
	_, err := w.socket.Write(w.out)
	w.out = w.out[:0]
	for err == nil {
		reply := openFrame(w.in)
		got, _, code := reply.int32(), reply.int64(), reply.int32()
		if got == xid && code == 0 {
			decode(reply)
		}
		err = errors.Join(reply.finish(), codeError(code))
		if got == xid {
			break
		}
	}
	return err
}

func (w *readConn) close() {
	_ = w.socket.SetDeadline(time.Now().Add(retryPause))
	w.xid++
	w.queue(w.xid, opClose, nil)
	_ = w.exchange(w.xid, func(*frame) {})
	_ = w.socket.Close()
}

func multiReadRequest(paths []string) []byte {
	body := make([]byte, 0, len(paths)*(len(paths[0])+16)+9)
	for _, p := range paths {
		body = append(body, 0, 0, 0, opGetData, 0, 0xff, 0xff, 0xff, 0xff)
		body = append(appendText(body, p), 0)
	}
	return append(body, 0xff, 0xff, 0xff, 0xff, 1, 0xff, 0xff, 0xff, 0xff)
}
