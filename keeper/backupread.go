package keeper

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// ErrBadBackup means that a file is not a whole backup of a known version.
var ErrBadBackup = errors.New("not a usable backup")

// OpenBackup reads a backup to its end and checks its checksums.
func OpenBackup(file string) (*Backup, error) {
	b := &Backup{File: file}
	return b, b.Each(func(Node) error { return nil })
}

// Each streams the nodes in the order written. Of their Stat, only Version,
// CreateZxid, Children and Size are set.
func (b *Backup) Each(visit func(Node) error) error {
	f, err := os.Open(b.File)
	if err != nil {
		return err
	}
	defer f.Close()
	var stopped error
	read, err := decodeBackup(f, func(n Node) error {
		stopped = visit(n)
		return stopped
	})
	switch {
	case stopped != nil:
		return stopped
	case err != nil:
		return fmt.Errorf("%s is %w: %w", b.File, ErrBadBackup, err)
	case b.SHA256 == "":
		read.File = b.File
		*b = read
	case b.SHA256 != read.SHA256:
		return fmt.Errorf("%s is %w: it changed while in use", b.File, ErrBadBackup)
	}
	return nil
}

func decodeBackup(r io.Reader, visit func(Node) error) (Backup, error) {
	var b Backup
	raw := bufio.NewReader(r)
	line, _ := raw.ReadSlice('\n')
	var version int
	if _, err := fmt.Sscanf(string(line), backupMagic+" %d\n", &version); err != nil {
		return b, errors.New("keepermig did not write it")
	}
	if version != backupVersion {
		return b, fmt.Errorf("it has format version %d and this keepermig reads %d; use a newer keepermig",
			version, backupVersion)
	}
	unpacker, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*backupWindow))
	if err != nil {
		return b, err
	}
	defer unpacker.Close()
	in := &fields{in: bufio.NewReaderSize(unpacker, 128<<10), sum: sha256.New()}
	if err := json.Unmarshal(in.field(maxPayload), &b.BackupHeader); err != nil {
		return b, errors.New("it is cut short or damaged in its header")
	}
	for {
		n := Node{Path: string(in.field(maxBackupPath))}
		if n.Path == "" {
			break
		}
		n.Data = in.field(maxPayload)
		n.Stat = Stat{
			Version: int32(in.number()), CreateZxid: int64(in.number()), Children: int(uint32(in.number())),
			Size: len(n.Data),
		}
		if in.err != nil {
			break
		}
		if !validPath(n.Path) {
			return b, fmt.Errorf("it holds a path that is not valid or is more than %d levels deep", maxDepth)
		}
		b.Digest.add(n)
		if err := visit(n); err != nil {
			return b, err
		}
	}
	return b, in.end(&b)
}

func validPath(rel string) bool {
	depth := 0
	for name := range strings.SplitSeq(rel, "/") {
		depth++
		if name == "" || name == "." || name == ".." || depth > maxDepth {
			return false
		}
	}
	return true
}

// fields reads a backup's stream and hashes it. After an error it returns zeros.
type fields struct {
	in  *bufio.Reader
	sum hash.Hash
	// unhashed gathers small reads, because hashing each alone is slow.
	unhashed []byte
	err      error
}

func (f *fields) number() (n uint64) {
	if f.err == nil {
		n, f.err = binary.ReadUvarint(f.in)
		f.unhashed = binary.AppendUvarint(f.unhashed, n)
	}
	return n
}

func (f *fields) field(limit uint64) []byte {
	size := f.number()
	if f.err == nil && size > limit {
		f.err = fmt.Errorf("a field of %d bytes is above the limit of %d", size, limit)
	}
	if f.err != nil {
		return nil
	}
	data := make([]byte, size)
	if _, f.err = io.ReadFull(f.in, data); f.err != nil {
		return nil
	}
	f.unhashed = append(f.unhashed, data...)
	if len(f.unhashed) > 64<<10 {
		f.sum.Write(f.unhashed)
		f.unhashed = f.unhashed[:0]
	}
	return data
}

func (f *fields) end(b *Backup) error {
	text := f.field(maxPayload)
	if f.err != nil {
		return fmt.Errorf("it is cut short or damaged (%w)", f.err)
	}
	f.sum.Write(f.unhashed)
	stored, err := io.ReadAll(io.LimitReader(f.in, sha256.Size+1))
	var trailer backupTrailer
	if err != nil || !bytes.Equal(stored, f.sum.Sum(nil)) || json.Unmarshal(text, &trailer) != nil ||
		trailer.Digest != b.Digest {
		return errors.New("it is cut short or damaged: its checksum does not match")
	}
	b.Stamps, b.SHA256 = trailer.Stamps, hex.EncodeToString(stored)
	return nil
}
