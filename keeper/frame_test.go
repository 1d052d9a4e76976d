package keeper

import (
	"bufio"
	"bytes"
	"io"
	"reflect"
	"testing"
	"testing/iotest"
)

func packet(body []byte) []byte { return append(be.AppendUint32(nil, uint32(len(body))), body...) }

func framed(body []byte) *frame { return openFrame(bufio.NewReader(bytes.NewReader(packet(body)))) }

// decoded is what each decoder makes of a reply.
type decoded struct {
	nodes                 []Node
	names                 Names
	nodesWhole, listWhole bool
}

func decodeBoth(open func() io.Reader) (d decoded) {
	read, list := openFrame(bufio.NewReader(open())), openFrame(bufio.NewReader(open()))
	d.nodes = read.multiRead([]string{"a", "b"})
	d.names, _ = list.children()
	d.nodesWhole, d.listWhole = read.finish() == nil, list.finish() == nil
	return d
}

// The buffer moves its bytes when it refills, so a decoder must hold none of them.
func sameHoweverItArrives(t *testing.T, body []byte) decoded {
	t.Helper()
	data := packet(body)
	whole := decodeBoth(func() io.Reader { return bytes.NewReader(data) })
	if got := decodeBoth(func() io.Reader { return iotest.OneByteReader(bytes.NewReader(data)) }); !reflect.DeepEqual(
		got, whole) {
		t.Fatalf("byte by byte: %+v, want %+v", got, whole)
	}
	for cut := range min(len(data), 300) {
		if got := decodeBoth(func() io.Reader {
			return io.MultiReader(bytes.NewReader(data[:cut]), bytes.NewReader(data[cut:]))
		}); !reflect.DeepEqual(got, whole) {
			t.Fatalf("cut at %d: %+v, want %+v", cut, got, whole)
		}
	}
	return whole
}

const (
	foundA          = "\x00\x00\x00\x04\x00\x00\x00\x00\x00" + "\x00\x00\x00\x01a"
	missingOnZK     = "\xff\xff\xff\xff\x00\xff\xff\xff\x9b\xff\xff\xff\x9b"
	missingOnKeeper = "\x00\x00\x00\x04\x00\xff\xff\xff\x9b"
	endOfMulti      = "\xff\xff\xff\xff\x01\xff\xff\xff\xff"
)

var emptyStat = string(make([]byte, 68))

func TestBothEncodingsOfAFailedRead(t *testing.T) {
	for body, ok := range map[string]bool{
		missingOnZK + foundA + emptyStat + endOfMulti:                   true,
		missingOnKeeper + foundA + emptyStat + endOfMulti:               true,
		foundA + emptyStat + endOfMulti:                                 false,
		missingOnZK + foundA + emptyStat + missingOnKeeper + endOfMulti: false,
		missingOnZK + foundA + emptyStat[:60]:                           false,
	} {
		f := framed([]byte(body))
		nodes := f.multiRead([]string{"gone", "here"})
		if err := f.finish(); (err == nil) != ok ||
			(ok && (len(nodes) != 1 || nodes[0].Path != "here" || string(nodes[0].Data) != "a")) {
			t.Errorf("%q: %v, %v", body, nodes, err)
		}
	}
}

func FuzzReplyDecoder(f *testing.F) {
	f.Add([]byte(missingOnZK + foundA + emptyStat + endOfMulti))
	f.Add([]byte(missingOnKeeper + foundA + emptyStat + endOfMulti))
	f.Add([]byte(foundA + emptyStat + foundA + emptyStat + endOfMulti))
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x00\x017\x00\x00\x00\x01x" + emptyStat))
	f.Fuzz(func(t *testing.T, body []byte) {
		d, size := sameHoweverItArrives(t, body), 0
		for _, n := range d.nodes {
			size += len(n.Data)
		}
		if len(d.nodes) > 2 || size > len(body) || d.names.Len() > len(body) {
			t.Fatalf("more came out than went in: %d nodes, %d bytes, %d names", len(d.nodes), size, d.names.Len())
		}
	})
}
