package lab

import (
	"encoding/binary"
	"net"
	"sync"
	"time"
)

const (
	opExists       = 3
	opCloseSession = -11
	replyHeader    = 20
)

var be = binary.BigEndian

// link is one client's connection through a Proxy.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	// pending holds, by request id, the verdicts that act on a reply.
	pending sync.Map
}

type pendingReply struct {
	Verdict
	multiRead bool
	// checked is from withoutCreateIfMissing.
	checked map[int][]byte
}

func (l *link) run(hello []byte) {
	if l.proxy.LikeKeeper.Load() {
		clear(hello[20:28]) // the session to resume
		defer func() {
			_, _ = l.server.Write(request(1<<30, opCloseSession, nil))
			time.Sleep(50 * time.Millisecond)
		}()
	}
	if _, err := l.server.Write(hello); err != nil {
		return
	}
	go l.replies()
	for {
		frame, err := readFrame(l.client)
		if err != nil || !l.forward(frame) {
			return
		}
	}
}

func request(xid, op int32, body []byte) []byte {
	frame := be.AppendUint32(nil, uint32(8+len(body)))
	return append(be.AppendUint32(be.AppendUint32(frame, uint32(xid)), uint32(op)), body...)
}

func (l *link) forward(frame []byte) bool {
	p, xid := l.proxy, int32(be.Uint32(frame[4:]))
	r := Request{Op: int32(be.Uint32(frame[8:])), Body: frame[12:]}
	if r.Op != OpPing {
		p.Requests.Add(1)
	}
	if r.Writes() {
		p.Writes.Add(1)
	}
	if (r.Op == OpMulti || r.Op == OpMultiRead) && len(r.Body) <= 9 {
		p.EmptyMultis.Add(1)
	}
	var verdict Verdict
	if rule := p.rule.Load(); rule != nil && *rule != nil && xid > 0 {
		verdict = (*rule)(r)
	}
	if verdict.HangUp {
		return false
	}
	var checked map[int][]byte
	if verdict.Code != 0 && !verdict.Apply {
		// A harmless stand-in keeps the replies in order.
		frame = request(xid, opExists, []byte{0, 0, 0, 1, '/', 0})
	} else if r.Op == OpMulti {
		r.Body, checked = p.withoutCreateIfMissing(r.Body)
		frame = request(xid, r.Op, r.Body)
	}
	if verdict != (Verdict{}) || r.Op == OpMultiRead || len(checked) > 0 {
		l.pending.Store(xid, pendingReply{verdict, r.Op == OpMultiRead, checked})
	}
	_, err := l.server.Write(frame)
	return err == nil
}

func (l *link) replies() {
	type delayed struct {
		frame []byte
		due   time.Time
	}
	queue := make(chan delayed, 4096)
	defer close(queue)
	go func() {
		defer l.client.Close()
		for d := range queue {
			time.Sleep(time.Until(d.due))
			_, _ = l.client.Write(d.frame)
		}
	}()
	for first := true; ; first = false {
		frame, err := readFrame(l.server)
		if err != nil {
			return
		}
		if !first {
			frame = l.rewrite(frame)
			if frame == nil {
				return
			}
		}
		queue <- delayed{frame, time.Now().Add(time.Duration(l.proxy.delay.Load()))}
	}
}

// rewrite applies a verdict to a reply; nil means hang up.
func (l *link) rewrite(frame []byte) []byte {
	entry, found := l.pending.LoadAndDelete(int32(be.Uint32(frame[4:])))
	if !found {
		return frame
	}
	switch p := entry.(pendingReply); {
	case p.LoseReply:
		return nil
	case p.Code != 0:
		frame = be.AppendUint32(frame[:replyHeader-4], uint32(p.Code))
	case len(p.checked) > 0:
		frame = checksAsCreates(frame, p.checked)
	case p.multiRead && l.proxy.LikeKeeper.Load() && be.Uint32(frame[replyHeader-4:]) == 0:
		frame = asKeeperMultiRead(frame)
	}
	be.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// asKeeperMultiRead re-encodes failed gets as ClickHouse Keeper does: the
// type stays, the code goes into the header, and there is no body.
func asKeeperMultiRead(frame []byte) []byte {
	const getData = 4
	out, rest := append([]byte(nil), frame[:replyHeader]...), frame[replyHeader:]
	for rest[4] == 0 {
		size := 9 + 4
		if int32(be.Uint32(rest)) == -1 {
			out = append(append(be.AppendUint32(out, getData), 0), rest[9:13]...)
		} else {
			size += max(0, int(int32(be.Uint32(rest[9:])))) + statSize
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	return append(out, rest...)
}
