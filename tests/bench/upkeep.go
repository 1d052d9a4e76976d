package main

import (
	"context"
	"strings"

	"github.com/keepermig/keepermig/s3queue"
)

// upkeep runs the commands that a migration does not, for their memory. It
// leaves the tree restored, without its tables.
func (r *round) upkeep(ctx context.Context) error {
	words := strings.NewReplacer("TABLE", r.q.Name(), "OTHER", r.other, "TREE", r.at+":"+r.q.Path, "FILE", r.q.Bucket,
		"NOW", "--yes --pace full")
	run := func(lines ...string) func() error {
		return func() (err error) {
			for i := 0; err == nil && i < len(lines); i++ {
				err = r.run(ctx, words.Replace(lines[i]))
			}
			return err
		}
	}
	return inTurn(
		run("inspect --exact --table TABLE", "files --state processed --table TABLE",
			"backup --pace full --table TABLE -o FILE.backup", "diagnose --live 5s",
			"plan migrate --table TABLE --to OTHER -o FILE.json", "apply FILE.json --dry-run", "apply FILE.json NOW",
			"status FILE.json", "rollback FILE.json NOW", "audit FILE.json --verify"),
		func() error { return r.judge(ctx) },
		func() error { return r.orphan(ctx) },
		run("plan clean --path TREE --older-than 0s -o FILE-clean.json", "apply FILE-clean.json NOW",
			"plan restore --from FILE.backup -o FILE-restore.json", "apply FILE-restore.json NOW"),
	)
}

// orphan drops the tables. An entry of no table keeps the last DROP from deleting the tree.
func (r *round) orphan(ctx context.Context) error {
	e, node := r.Ensemble(r.at), r.q.Path+"/"+s3queue.RegistryNode
	registry, _, err := e.Conn.Get(node)
	if err != nil {
		return err
	}
	return inTurn(
		func() error { return e.Put(node, string(s3queue.Registry(registry).With(s3queue.Pin("bench")))) },
		func() error { return r.q.Drop(ctx) },
		func() error { return e.Put(node, "") },
	)
}
