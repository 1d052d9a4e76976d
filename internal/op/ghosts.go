package op

import (
	"context"
	"fmt"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// ghosts takes out of a tree's registry the entries of tables that no longer exist.
type ghosts struct{ liveEdit }

func init() { registerLive(s3queue.GhostRegistration, func(e liveEdit) editor { return ghosts{e} }) }

func (g ghosts) Describe() Description {
	d := g.liveEdit.Describe()
	d.Summary = fmt.Sprintf("Remove %s entries from the registry of %s.", g.Rule.Code, where(g.Source))
	return d
}

func (g ghosts) Hazard(st plan.State) s3queue.Observation {
	s, q, criteria := st.Survey, st.Source, g.Rule.Criteria
	var all []s3queue.Observation
	for _, ghost := range s.Owners(q, criteria).Ghosts {
		hidden := s.HiddenTable(ghost)
		if hidden.Presence != s3queue.Absent {
			hidden = s3queue.RuledOut("%s, so keepermig puts an entry of its own in that place. No DROP can then "+
				"delete the tree, and a prune will keep the fence",
				hidden.Why)
		}
		all = append(all, s.TableOf(ghost, q, criteria), hidden)
	}
	return s3queue.NoneOf(all...)
}

func (g ghosts) Recipe() protocol.Recipe { return g.recipe(protocol.RemoveGhosts) }

// Pick visits a registry that holds only the ghosts, so that a restore brings back no other entry.
func (ghosts) Pick(_ context.Context, p *Picking) error {
	var registry s3queue.Registry
	for _, ghost := range p.Ghosts {
		registry = registry.With(ghost)
	}
	return p.Visit(keeper.Node{Path: s3queue.RegistryNode, Data: []byte(registry)})
}

func (ghosts) LargestListing(plan.State) int64 { return 0 }
