package survey

import (
	"cmp"
	"slices"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Choose resolves a choice into exact table names, among the queues that a survey's replicas have attached.
func Choose(s s3queue.Survey, c choice.Choice) (choice.Choice, error) {
	known := s.TableNames()
	for _, r := range s.Replicas {
		// A queue can be excluded even while it is detached.
		for _, t := range r.Dormant {
			if slices.Contains(c.Exclude, t.FullName()) {
				known = append(known, t.FullName())
			}
		}
	}
	exact, err := c.Among(known, "attached S3Queue or AzureQueue table")
	if err != nil {
		return exact, cmp.Or(s.Sighted(), namesDetached(s, c, known), err)
	}
	return withSpares(exact, known), nil
}

// namesDetached returns an error if a chosen table is detached, as after a cutover that was killed. The operator would
// otherwise be told that the name is mistyped.
func namesDetached(s s3queue.Survey, c choice.Choice, attached []string) error {
	for _, r := range s.Replicas {
		for _, t := range r.Dormant {
			if name := t.FullName(); !t.Dropped && slices.Contains(c.Tables, name) && !slices.Contains(attached, name) {
				if t.Unloaded != "" {
					return fault.BadInput("%s cannot be looked at on %s: %s", name, r.Host, t.Unloaded)
				}
				return fault.BadInput("%s is detached on %s; before you attach it, see why: %s",
					name, r.Host, text.Keepermig("lag --table "+text.Shell(name)))
			}
		}
	}
	return nil
}

// withSpares also excludes the table that a plan keeps beside an excluded queue.
func withSpares(exact choice.Choice, known []string) choice.Choice {
	for _, name := range known {
		if !slices.Contains(exact.Exclude, name) && slices.Contains(exact.Exclude, ddl.WithoutSpareSuffix(name)) {
			exact.Exclude = append(exact.Exclude, name)
		}
	}
	// An empty list of Tables would mean every queue, so the list is never emptied here.
	if rest := slices.DeleteFunc(slices.Clone(exact.Tables), func(name string) bool {
		return slices.Contains(exact.Exclude, name)
	}); len(rest) > 0 {
		exact.Tables = rest
	}
	return exact
}

// excludedTrees holds the trees of the attached tables that an exact choice excludes.
func excludedTrees(s s3queue.Survey, c choice.Choice) (map[s3queue.Location]bool, error) {
	excluded := map[s3queue.Location]bool{}
	for at, tables := range tablesByTree(s) {
		names := s3queue.Queue{Tables: tables}.Names()
		if _, err := c.Takes(names); err != nil {
			return nil, err
		}
		excluded[at] = slices.ContainsFunc(names, func(name string) bool { return slices.Contains(c.Exclude, name) })
	}
	return excluded, nil
}

// hasExcludedOwner reports whether a tree's registry names an excluded table that is detached.
func hasExcludedOwner(s s3queue.Survey, q s3queue.Queue, c choice.Choice) bool {
	return len(q.Tables) == 0 && slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool {
		return slices.ContainsFunc(r.Dormant, func(t s3queue.DormantTable) bool {
			return slices.Contains(c.Exclude, t.FullName()) && slices.ContainsFunc(q.Entries(), t.Registered)
		})
	})
}
