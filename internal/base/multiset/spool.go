package multiset

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// kind says who has a row.
type kind uint8

const (
	expected kind = iota
	witnessed
	found
)

// record is one row.
type record struct {
	hash  uint64
	owner uint32
	kind  kind
}

const recordSize = 13

// spool is a temporary file of records.
type spool struct {
	file   *os.File
	writer *bufio.Writer
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "keepermig-fingerprints-")
	if err != nil {
		return nil, spoolError(err)
	}
	// Without a name the file goes with the process, however that ends.
	_ = os.Remove(file.Name())
	return &spool{file, bufio.NewWriterSize(file, 16<<10)}, nil
}

func spoolError(err error) error {
	return fmt.Errorf("keep the rows' fingerprints in a temporary file: %w; set TMPDIR to a directory with room", err)
}

// add appends a record. A write error is reported later, by the method each.
func (s *spool) add(r record) {
	data := binary.LittleEndian.AppendUint64(s.writer.AvailableBuffer(), r.hash)
	_, _ = s.writer.Write(append(binary.LittleEndian.AppendUint32(data, r.owner), byte(r.kind)))
}

// each visits the records in the order in which they were added.
func (s *spool) each(visit func(record)) error {
	if err := s.writer.Flush(); err != nil {
		return spoolError(err)
	}
	buffer := make([]byte, 8192*recordSize)
	for offset := int64(0); ; offset += int64(len(buffer)) {
		size, err := s.file.ReadAt(buffer, offset)
		for data := buffer[:size]; len(data) >= recordSize; data = data[recordSize:] {
			visit(record{binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint32(data[8:]), kind(data[12])})
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return spoolError(err)
		}
	}
}

func (s *spool) close() {
	s.file.Close()
	os.Remove(s.file.Name())
}
