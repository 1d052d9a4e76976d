//go:build failpoints

package apply

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
)

var failpoints sync.Mutex

var aliases = map[string]string{"committing": "do:commit", "deleting": "do:erase-"}

// failpoint announces a moment whose name starts with one of the prefixes in
// KEEPERMIG_FAILPOINTS, and waits for a byte on standard input.
func failpoint(name string) {
	for prefix := range strings.SplitSeq(os.Getenv("KEEPERMIG_FAILPOINTS"), ",") {
		if prefix != "" && strings.HasPrefix(name, cmp.Or(aliases[prefix], prefix)) {
			failpoints.Lock()
			fmt.Fprintf(os.Stderr, "failpoint %s\n", prefix)
			_, _ = os.Stdin.Read(make([]byte, 1))
			failpoints.Unlock()
		}
	}
}
