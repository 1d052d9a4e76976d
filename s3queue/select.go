package s3queue

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

// Select returns the trees of the named tables; with no names, of all tables.
func (s Survey) Select(names []string) ([]Queue, error) {
	known := s.TableNames()
	for _, name := range names {
		if slices.Contains(known, name) {
			continue
		}
		if err := s.Sighted(); err != nil {
			return nil, err
		}
		return nil,
			fault.BadInput("no attached S3Queue or AzureQueue table is named %s%s; write DATABASE.TABLE (found: %s)",
				name, text.DidYouMean(name, known), cmp.Or(strings.Join(known[:min(5, len(known))], ", "), "none"))
	}
	named := func(t Table) bool { return len(names) == 0 || slices.Contains(names, t.FullName()) }
	var queues []Queue
	for _, q := range s.Queues {
		if slices.ContainsFunc(q.Tables, named) {
			queues = append(queues, q)
		}
	}
	return queues, nil
}

// TableNames lists the attached queues, each once.
func (s Survey) TableNames() []string {
	var all Queue
	for _, r := range s.Replicas {
		all.Tables = append(all.Tables, r.Tables...)
	}
	return all.Names()
}

// Sighted returns a refusal if a missing grant hides tables from keepermig on any replica.
func (s Survey) Sighted() error {
	for _, r := range s.Replicas {
		if err := r.Sighted(); err != nil {
			return err
		}
	}
	return nil
}

// Sighted returns a refusal if a missing grant hides the replica's queues or its detached tables. A plan would wrongly
// conclude that those tables are gone.
func (r Replica) Sighted() error {
	if len(r.MissingGrants) > 0 {
		return fault.Refuse(fault.HaveGranted(r.MissingGrants), "%s hides tables from our user", r.Host)
	}
	return nil
}

// Names lists the names of the tree's tables, each once.
func (q Queue) Names() (names []string) {
	for _, t := range q.Tables {
		names = append(names, t.FullName())
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
