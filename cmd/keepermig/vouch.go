package main

import (
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/plan"
)

// vouchUsage has the help of each flag by which an operator vouches for something.
var vouchUsage = map[plan.Vouch]string{
	plan.Removal:            "the objects will be gone from the bucket before the queue forgets them",
	plan.AcceptRowChanges:   "go on if the views' rows change, or if no object can be compared",
	plan.KeysRise:           "the keys under an ordered queue's other glob only rise",
	plan.NewContent:         "the objects have changed, so no target will drop their rows",
	plan.AcceptRepeatedRows: "go on although some rows of a failed file may have arrived",
	plan.NoOwner:            "no server, also none that is stopped, has a table on the --path",
	plan.OldTreeIsGone:      "end a prune whose old tree was removed by other means",
}

func vouchFlags(vouches ...plan.Vouch) (flags []cli.Flag) {
	for _, vouch := range vouches {
		flags = append(flags, &cli.BoolFlag{Name: string(vouch), Usage: vouchUsage[vouch]})
	}
	return flags
}

// vouchesOf lists those that the command line gives.
func vouchesOf(c *cli.Context) []plan.Vouch {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(vouchUsage)), func(vouch plan.Vouch) bool {
		return !c.Bool(string(vouch))
	})
}
