package keeper

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"
)

// A backup file is the line "keepermig-backup 1", then one zstd stream:
//
//	header   a JSON field
//	nodes    each: path field, payload field, version, czxid, children
//	end      an empty field
//	trailer  a JSON field
//	SHA-256  of the stream up to here
//
// A field is a length and that many bytes; numbers are unsigned varints.
const (
	backupMagic   = "keepermig-backup"
	backupVersion = 1
	backupWindow  = 1 << 20
	maxBackupPath = 4096
	maxDepth      = 64
)

// BackupHeader says what a backup holds.
type BackupHeader struct {
	Keeper string    `json:"keeper"`
	Path   string    `json:"path"`
	Taken  time.Time `json:"taken"`
	// Purpose and Note are the caller's own.
	Purpose string `json:"purpose"`
	Note    []byte `json:"note,omitempty"`
}

type backupTrailer struct {
	Digest Digest `json:"digest"`
	Stamps Stamps `json:"marks,omitempty"`
}

// Backup is a backup file that has been read to its end and found whole.
type Backup struct {
	BackupHeader
	File   string
	Digest Digest
	Stamps Stamps
	// SHA256 identifies the content, in hexadecimal.
	SHA256 string
}

// WriteBackup streams the nodes that fill adds into a new file, syncs it and
// verifies it. Parents must come before children. The file appears only when it
// is complete, and an existing one is never replaced.
func WriteBackup(file string, header BackupHeader, fill func(add func(Node) error) (Stamps, error)) (*Backup, error) {
	if _, err := os.Lstat(file); err == nil {
		return nil, fmt.Errorf("write backup %s: %w", file, os.ErrExist)
	}
	pending, err := renameio.NewPendingFile(file, renameio.WithTempDir(filepath.Dir(file)))
	if err != nil {
		return nil, fmt.Errorf("write backup %s: %w", file, err)
	}
	defer pending.Cleanup()
	if err := encodeBackup(pending, header, fill); err != nil {
		return nil, err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return nil, err
	}
	// Nodes will be deleted on the strength of this backup, so the file's directory entry must survive a crash too.
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
		return nil, err
	}
	return OpenBackup(file)
}

func encodeBackup(w io.Writer, header BackupHeader, fill func(add func(Node) error) (Stamps, error)) error {
	if _, err := fmt.Fprintf(w, "%s %d\n", backupMagic, backupVersion); err != nil {
		return err
	}
	packer, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(backupWindow),
		zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(packer, sum), 128<<10)
	var trailer backupTrailer
	var record []byte
	if err := writeJSONField(out, header); err != nil {
		return err
	}
	if trailer.Stamps, err = fill(func(n Node) error {
		trailer.Digest.add(n)
		record = appendField(appendField(record[:0], n.Path), n.Data)
		for _, number := range [...]uint64{
			uint64(uint32(n.Stat.Version)), uint64(n.Stat.CreateZxid), uint64(n.Stat.Children),
		} {
			record = binary.AppendUvarint(record, number)
		}
		_, err := out.Write(record)
		return err
	}); err != nil {
		return err
	}
	if err := errors.Join(out.WriteByte(0), writeJSONField(out, trailer), out.Flush()); err != nil {
		return err
	}
	_, err = packer.Write(sum.Sum(nil))
	return errors.Join(err, packer.Close())
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

func writeJSONField[T BackupHeader | backupTrailer](w io.Writer, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(appendField(nil, text))
	}
	return err
}
