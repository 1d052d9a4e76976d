package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	journalFile = "journal.jsonl"
	// headFile names the last line, since a chain alone cannot show that its end was cut off.
	headFile = "journal.head"
	maxLine  = 8 << 20
)

// Verdict is what reading a journal found.
type Verdict struct {
	Entries int
	// Head is the hash of the last entry. Kept elsewhere, it vouches for all of them.
	Head string
	// Torn counts lines that a crash cut short. They are not tampering.
	Torn int
	// Problem, if not empty, is the first sign of tampering.
	Problem string

	seq  int
	torn []byte
	// unterminated is set if the file does not end in a line feed.
	unterminated bool
}

func (v *Verdict) problem(format string, args ...any) {
	if v.Problem == "" {
		v.Problem = fmt.Sprintf(format, args...)
	}
}

// Read streams the journal in dir to visit, checking it against a plan's hash.
func Read(dir, planHash string, visit func(Entry)) (Verdict, error) {
	f, err := os.Open(filepath.Join(dir, journalFile))
	if err != nil {
		return Verdict{}, err
	}
	defer f.Close()
	headSeq, headHash := readHead(dir)
	var foreign, atHead string
	v, err := scan(f, func(e Entry) {
		if e.Plan != planHash {
			foreign = e.Plan
		}
		if e.Seq == headSeq {
			atHead = e.Hash
		}
		visit(e)
	})
	if foreign != "" {
		v.problem("it has lines of another plan, with hash %.16s", foreign)
	}
	if atHead != headHash && (v.torn == nil || headSeq != v.seq+1) {
		v.problem("it should reach line %d with hash %.16s, so its end was removed or rewritten", headSeq, headHash)
	}
	return v, err
}

func readHead(dir string) (seq int, hash string) {
	if head, err := os.Open(filepath.Join(dir, headFile)); err == nil {
		_, _ = fmt.Fscan(io.LimitReader(head, 200), &seq, &hash)
		_ = head.Close()
	}
	return seq, hash
}

func scan(r io.Reader, visit func(Entry)) (Verdict, error) {
	var v Verdict
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		if advance > 0 {
			v.unterminated = data[advance-1] != '\n'
		}
		return advance, line, err
	})
	number := 0
	for lines.Scan() {
		number++
		if line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))); len(line) > 0 {
			v.take(number, line, visit)
		}
	}
	if v.torn != nil && !v.unterminated {
		v.problem("line %d %v", number, errNotJSON)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return v, fmt.Errorf("line %d of the journal is longer than the limit of %d bytes", number+1, maxLine)
	}
	return v, lines.Err()
}

func (v *Verdict) take(number int, line []byte, visit func(Entry)) {
	e, err := decode(line)
	if errors.Is(err, errNotJSON) {
		v.Torn++
		v.torn = []byte(sum(append(v.torn, line...)))
		return
	}
	switch {
	case err != nil:
		v.problem("line %d %v", number, err)
	case e.Torn != string(v.torn):
		v.problem("line %d %v, and no crash accounts for it", number-1, errNotJSON)
	case e.Prev != v.Head || e.Seq != v.seq+1:
		v.problem("line %d does not follow the one before it: a line was removed, added or moved", number)
	}
	v.Entries++
	v.Head, v.seq = e.Hash, e.Seq
	v.torn = nil
	visit(e)
}
