package lab

import (
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// The queues of ClickHouse 24.8 send ClickHouse Keeper's create-if-not-exists inside a multi, on which ZooKeeper
// hangs up. A Proxy sends a create in its place if the node is missing, and otherwise a check.

const (
	opCheck           = 13
	opCreateIfMissing = 502
	// partHeader is the type, the end mark and the error code before each part of a multi.
	partHeader = 9
	statSize   = 68
)

// afterField returns what follows a length and that many bytes.
func afterField(b []byte) []byte { return b[4+max(0, int32(be.Uint32(b))):] }

// afterRequestPart returns what follows the first part of a multi request.
func afterRequestPart(parts []byte) []byte {
	rest := afterField(parts[partHeader:])
	switch be.Uint32(parts) {
	case OpSetData:
		rest = afterField(rest)
	case OpCreate, opCreateIfMissing:
		rest = afterField(rest)
		acls := be.Uint32(rest)
		for rest = rest[4:]; acls > 0; acls-- {
			rest = afterField(afterField(rest[4:]))
		}
	}
	return rest[4:] // the version or the flags
}

// withoutCreateIfMissing rewrites the body of a multi. It also returns, by their place, the path fields of the
// parts that have become checks.
func (p *Proxy) withoutCreateIfMissing(parts []byte) (body []byte, checked map[int][]byte) {
	checked = map[int][]byte{}
	for place := 0; parts[4] == 0; place++ {
		rest := afterRequestPart(parts)
		part := slices.Clone(parts[:len(parts)-len(rest)])
		if be.Uint32(part) == opCreateIfMissing {
			path := part[partHeader : len(part)-len(afterField(part[partHeader:]))]
			be.PutUint32(part, OpCreate)
			if p.exists(string(path[4:])) {
				const anyVersion = 0xffffffff
				checked[place] = slices.Clone(path)
				part = be.AppendUint32(part[:partHeader+len(path)], anyVersion)
				be.PutUint32(part, opCheck)
			}
		}
		body, parts = append(body, part...), rest
	}
	return append(body, parts...), checked
}

// exists asks over a connection of the proxy's own. If it cannot ask, the create that follows fails as a whole.
func (p *Proxy) exists(path string) bool {
	p.connect.Do(func() {
		conn, _, _ := zk.Connect([]string{p.target}, 30*time.Second, zk.WithLogger(silent{}))
		p.own.Store(conn)
	})
	exists, _, err := p.own.Load().Exists(path)
	return exists && err == nil
}

// checksAsCreates makes those parts of a multi's reply look like a create's, which holds the path.
func checksAsCreates(frame []byte, checked map[int][]byte) []byte {
	out, parts := slices.Clone(frame[:replyHeader]), frame[replyHeader:]
	for place := 0; len(parts) > 0 && parts[4] == 0; place++ {
		rest := parts[partHeader:]
		switch int32(be.Uint32(parts)) {
		case OpCreate:
			rest = afterField(rest)
		case OpSetData:
			rest = rest[statSize:]
		case -1:
			rest = rest[4:]
		}
		part := parts[:len(parts)-len(rest)]
		if path, was := checked[place]; was && be.Uint32(part) == opCheck {
			part = slices.Concat(be.AppendUint32(nil, OpCreate), part[4:], path)
		}
		out, parts = append(out, part...), rest
	}
	return append(out, parts...)
}
