package keeper_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/keepermig/keepermig/keeper"
)

// A backup can be read without any server.
func Example() {
	backup, err := keeper.OpenBackup("testdata/v1.backup")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(backup.Keeper, backup.Path)
	if err := backup.Each(func(n keeper.Node) error {
		if !strings.Contains(n.Path, "/") {
			fmt.Println(n.Path)
		}
		return nil
	}); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// default /clickhouse/s3queue/q1
	// failed
	// metadata
	// processed
	// registry
	// processing
}
