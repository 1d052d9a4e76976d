package tree

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// BackupRequest says what a backup is and where it goes.
type BackupRequest struct {
	File     string
	At       s3queue.Location
	Purpose  string
	Metadata []byte
	Progress func(znodes int)
	// TakesUnknown also backs up the nodes that keepermig does not know. It is only for a backup that no change will
	// depend on.
	TakesUnknown bool
}

func (b BackupRequest) header() keeper.BackupHeader {
	return keeper.BackupHeader{
		Keeper: b.At.Keeper, Path: b.At.Path, Taken: time.Now().UTC(), Purpose: b.Purpose, Note: b.Metadata,
	}
}

// BackUp writes the whole tree to a verified file. It keeps the registry node and the processing node but not their
// children, which belong to running tables. Unless TakesUnknown is set, it refuses a tree with a node that keepermig
// does not know.
func (q Queue) BackUp(ctx context.Context, b BackupRequest) (*keeper.Backup, error) {
	rules := q.Rules()
	rules.Progress = b.Progress
	return keeper.WriteBackup(b.File, b.header(), func(add func(keeper.Node) error) (keeper.Stamps, error) {
		marks, err := q.Walk(ctx, rules, func(n keeper.Node) error {
			if !b.TakesUnknown && s3queue.RoleOf(q.Mode, n.Path) == s3queue.RoleUnknown {
				return b.At.UnknownNode(n.Path)
			}
			return add(n)
		})
		if err != nil {
			return nil, err
		}
		nodes, err := q.GetMany(ctx, []string{s3queue.RegistryNode, s3queue.ProcessingNode})
		for _, n := range nodes {
			n.Stat.Children = 0
			if err == nil {
				err = add(n)
			}
		}
		return marks, err
	})
}

// BackUpPicked writes the nodes that a rule picks to a verified file.
func BackUpPicked(b BackupRequest, pick func(Visit) error) (*keeper.Backup, error) {
	return keeper.WriteBackup(b.File, b.header(), func(add func(keeper.Node) error) (keeper.Stamps, error) {
		return nil, pick(func(n keeper.Node) error {
			if b.Progress != nil {
				b.Progress(1)
			}
			return add(n)
		})
	})
}

// Local returns the registry node and the processing node of a backup, by path.
func Local(backup *keeper.Backup) (map[string]keeper.Node, error) {
	nodes := map[string]keeper.Node{}
	err := backup.Each(func(n keeper.Node) error {
		if n.Path == s3queue.RegistryNode || n.Path == s3queue.ProcessingNode {
			nodes[n.Path] = n
		}
		return nil
	})
	return nodes, err
}
