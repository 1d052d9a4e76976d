package plan

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/text"
)

const (
	format        = "keepermig-plan"
	newestVersion = 2
	// maxFileSize holds thousands of queues; maxValues and maxNesting bound
	// what decoding a file of that size can allocate.
	maxFileSize = 16_000_000
	maxValues   = 150_000
	maxNesting  = 16
)

// Sealed returns the plan with its hash, in the oldest format that holds all of
// it. So a release that can run it can also read it.
func (p Plan) Sealed() Plan {
	p.Version = 1
	if !p.fitsFormat1() {
		p.Version = newestVersion
	}
	p.Hash = p.hash()
	return p
}

func (p Plan) fitsFormat1() bool {
	frozen, _ := recast[format1](p)
	again, _ := recast[Plan](frozen)
	return sameJSON(p, again) && !slices.ContainsFunc(p.Jobs, func(j Job) bool { return format1Steps[j.Kind] == nil })
}

func sameJSON(a, b Plan) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// hash is of Plan itself from format 2 on, so a field that is added must be left out while it is zero.
func (p Plan) hash() string {
	if p.Version == 1 {
		frozen, _ := recast[format1](p)
		return frozen.hash()
	}
	p.Hash = ""
	data, _ := json.Marshal(p)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Write writes the plan file, having made sure that Read gives the same plan back.
func (p Plan) Write(w io.Writer) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(p); err != nil {
		return err
	}
	again, err := Read(bytes.NewReader(b.Bytes()))
	if err != nil {
		return fmt.Errorf("the plan cannot be saved: %w", err)
	}
	if !sameJSON(p, again) {
		return fmt.Errorf("the plan cannot be saved: format %d cannot hold all of it", p.Version)
	}
	_, err = b.WriteTo(w)
	return err
}

// Read reads a plan file. Its errors match ErrBadInput.
func Read(r io.Reader) (Plan, error) {
	p, err := decode(r)
	if err != nil {
		return Plan{}, BadInput("%w", err)
	}
	return p, nil
}

// LooksLikePlan reports whether r holds a plan file, even one that is damaged or of a later release.
func LooksLikePlan(r io.Reader) bool {
	data, err := text.ReadAll(r, maxFileSize)
	return err == nil && bytes.Contains(data, []byte(`"`+format+`"`))
}

func decode(r io.Reader) (Plan, error) {
	const again = "; make a new one"
	data, err := text.ReadAll(r, maxFileSize)
	if err != nil {
		return Plan{}, err
	}
	if err := checkShape(data); err != nil {
		return Plan{}, err
	}
	var head struct {
		Format  string
		Version int
	}
	var p Plan
	switch err := json.Unmarshal(data, &head); {
	case err != nil && bytes.Contains(data, []byte(format)):
		return p, errors.New("the plan is cut short or damaged" + again)
	case err != nil || head.Format != format:
		return p, errors.New("it is not a plan; see keepermig plan --help")
	case head.Version < 1 || head.Version > newestVersion:
		return p, fmt.Errorf("the plan has format version %d and this keepermig reads up to %d; "+
			"use the keepermig that made it", head.Version, newestVersion)
	}
	if p, err = unmarshal(data, head.Version); err != nil || p.Hash != p.hash() {
		return p, errors.New("the plan was edited or damaged, since its checksum does not match" + again)
	}
	if _, err := uuid.Parse(p.ID); err != nil {
		return p, errors.New("the plan has no id" + again)
	}
	for i, job := range p.Jobs {
		if flaw := job.flaw(p.ID); flaw != "" {
			return p, fmt.Errorf("job %d of the plan is not one that keepermig makes, since %s%s", i+1, flaw, again)
		}
	}
	return p, nil
}

// unmarshal takes from a plan of format 1 only what its hash covers.
func unmarshal(data []byte, version int) (p Plan, err error) {
	if version > 1 {
		err = json.Unmarshal(data, &p)
		return p, err
	}
	var frozen format1
	if err := json.Unmarshal(data, &frozen); err != nil {
		return p, err
	}
	return recast[Plan](frozen)
}

// checkShape bounds what decoding will allocate. It leaves errors of syntax to that.
func checkShape(data []byte) error {
	var open []json.Delim
	values, decoder := 0, json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch bracket, _ := token.(json.Delim); {
		case bracket == '{' || bracket == '[':
			open, values = append(open, bracket), values+1
		case bracket != 0:
			open = open[:len(open)-1]
		case len(open) > 0 && open[len(open)-1] == '[':
			values++
		}
		if len(open) > maxNesting || values > maxValues {
			return fmt.Errorf("it is not a plan, which nests at most %d deep and has at most %d parts",
				maxNesting, maxValues)
		}
	}
	return nil
}
