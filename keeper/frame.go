package keeper

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/go-zookeeper/zk"
)

const (
	// maxPayload is larger than any payload that a server accepts by default.
	maxPayload = 16 << 20
	maxName    = 4096
	// maxBatchReply bounds the memory that one batched read may take.
	maxBatchReply = 16 << 20
)

var (
	errMalformed  = errors.New("malformed reply")
	errReplyLarge = errors.New("reply is too large")
)

// frame decodes one reply as it arrives. After the first error every read
// returns zero, so decoders check once, at the end.
type frame struct {
	in   *bufio.Reader
	left int
	err  error
}

func openFrame(in *bufio.Reader) *frame {
	f := &frame{in: in, left: 4}
	f.left = int(f.int32())
	return f
}

func (f *frame) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// has reports whether n more bytes belong to the frame, and counts them.
func (f *frame) has(n int) bool {
	if n < 0 || n > f.left {
		f.fail(errMalformed)
	}
	if f.err == nil {
		f.left -= n
	}
	return f.err == nil
}

var zeros [maxName]byte

// peek returns the next n bytes, at most maxName. They are valid only until the next read. Take care in an expression
// with two reads: Go may run the second call before it indexes the first one's result.
func (f *frame) peek(n int) []byte {
	if f.has(n) {
		b, err := f.in.Peek(n)
		if err == nil {
			_, _ = f.in.Discard(n)
			return b
		}
		f.fail(err)
	}
	return zeros[:n]
}

func (f *frame) bool() bool { return f.peek(1)[0] != 0 }

func (f *frame) int32() int32 { return int32(be.Uint32(f.peek(4))) }

func (f *frame) int64() int64 { return int64(be.Uint64(f.peek(8))) }

func (f *frame) payload() []byte {
	n := int(f.int32())
	if n > maxPayload {
		f.fail(errMalformed)
	}
	if n == -1 || n == 0 || !f.has(n) {
		return nil
	}
	data := make([]byte, n)
	if _, err := io.ReadFull(f.in, data); err != nil {
		f.fail(err)
	}
	return data
}

func (f *frame) stat() Stat {
	b := f.peek(68)
	i32 := func(at int) int32 { return int32(be.Uint32(b[at:])) }
	i64 := func(at int) int64 { return int64(be.Uint64(b[at:])) }
	return statOf(&zk.Stat{
		Czxid: i64(0), Ctime: i64(16), Mtime: i64(24), Version: i32(32), Cversion: i32(36),
		EphemeralOwner: i64(44), DataLength: i32(52), NumChildren: i32(56), Pzxid: i64(60),
	})
}

// finish skips what is left of the frame and returns the first error.
func (f *frame) finish() error {
	if left := f.left; f.has(left) {
		_, f.err = f.in.Discard(left)
	}
	return f.err
}

// children decodes a listing without holding the reply in memory.
func (f *frame) children() (Names, Stat) {
	var names Names
	count := int(f.int32())
	if count < 0 || count > f.left/4 {
		f.fail(errMalformed)
		return names, Stat{}
	}
	names.numbers = make([]uint64, 0, min(count, DefaultMaxListing))
	for i := 0; i < count && f.err == nil; i++ {
		if n := int(f.int32()); n < 0 || n > maxName {
			f.fail(errMalformed)
		} else {
			addName(&names, f.peek(n))
		}
	}
	return names, f.stat()
}

// multiRead decodes the reply to a batch of gets, leaving out missing nodes.
func (f *frame) multiRead(paths []string) []Node {
	if f.left > maxBatchReply && len(paths) > 1 {
		f.fail(errReplyLarge)
	}
	nodes := make([]Node, 0, len(paths))
	for _, p := range paths {
		kind, done, code := f.int32(), f.bool(), f.int32()
		// ZooKeeper answers a failed get with type -1 and the code as a body.
		// ClickHouse Keeper keeps the type and sends no body.
		if kind == -1 && !done {
			code = f.int32()
		}
		switch err := codeError(code); {
		case f.err != nil:
			return nil
		case done || (kind != opGetData && (kind != -1 || err == nil)):
			f.fail(errMalformed)
		case err == nil:
			nodes = append(nodes, Node{Path: p, Data: f.payload(), Stat: f.stat()})
		case !errors.Is(err, ErrNoNode):
			f.fail(fmt.Errorf("%s: %w", p, err))
		}
	}
	if _, done, _ := f.int32(), f.bool(), f.int32(); !done || f.left != 0 {
		f.fail(errMalformed)
	}
	return nodes
}
