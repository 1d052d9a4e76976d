package planfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
)

const (
	// maxFileSize holds thousands of queues; maxValues and maxNesting bound
	// what decoding a file of that size can allocate.
	maxFileSize = 16_000_000
	maxValues   = 150_000
	maxNesting  = 16
)

// Write writes the plan file, having made sure that Read takes it.
func Write(w io.Writer, p plan.Plan) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(p); err != nil {
		return err
	}
	if _, err := Read(bytes.NewReader(b.Bytes())); err != nil {
		return fmt.Errorf("the plan cannot be saved: %w", err)
	}
	_, err := b.WriteTo(w)
	return err
}

// Read reads a plan file. Its errors match fault.ErrBadInput.
func Read(r io.Reader) (plan.Plan, error) {
	p, err := decode(r)
	if err != nil {
		return plan.Plan{}, fault.BadInput("%w", err)
	}
	return p, nil
}

// looksLikePlan reports whether r holds a plan file, even one that is damaged or of a later release.
func looksLikePlan(r io.Reader) bool {
	data, err := text.ReadAll(r, maxFileSize)
	return err == nil && bytes.Contains(data, []byte(`"`+plan.Format+`"`))
}

func decode(r io.Reader) (plan.Plan, error) {
	const again = "; make a new one"
	data, err := text.ReadAll(r, maxFileSize)
	if err != nil {
		return plan.Plan{}, err
	}
	if err := checkShape(data); err != nil {
		return plan.Plan{}, err
	}
	var head struct {
		Format  string
		Version int
	}
	var p plan.Plan
	switch err := json.Unmarshal(data, &head); {
	case err != nil && bytes.Contains(data, []byte(plan.Format)):
		return p, errors.New("the plan is cut short or damaged" + again)
	case err != nil || head.Format != plan.Format:
		return p, fault.Errorf("it is not a plan; see %s", text.Keepermig("plan --help"))
	case head.Version < 1 || head.Version > plan.NewestVersion:
		return p, fmt.Errorf("the plan has format version %d and this keepermig reads up to %d; "+
			"use the keepermig that made it", head.Version, plan.NewestVersion)
	}
	if err := json.Unmarshal(data, &p); err != nil || p.Hash != p.Checksum() {
		return p, errors.New("the plan was edited or damaged, since its checksum does not match" + again)
	}
	if _, err := uuid.Parse(p.ID); err != nil {
		return p, errors.New("the plan has no id" + again)
	}
	if err := op.Validate(p); err != nil {
		return p, err
	}
	return op.Seal(p), nil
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
