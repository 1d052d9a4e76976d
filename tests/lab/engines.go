package lab

import (
	"cmp"
	"fmt"
	"math"
	"os"
)

// Engine is a ClickHouse release line that the lab can run.
type Engine string

// The engines of the process back end.
const (
	Engine248  Engine = "24.8"
	Engine255  Engine = "25.5"
	Engine258  Engine = "25.8"
	Engine263  Engine = "26.3"
	Engine265  Engine = "26.5"
	Engine267  Engine = "26.7"
	Engine269  Engine = "26.9"
	Engine2611 Engine = "26.11"
)

// DefaultEngine is the one that a scenario runs on unless it needs a certain release.
func DefaultEngine() Engine { return cmp.Or(Engine(os.Getenv("KEEPERMIG_LAB_VERSION")), Engine267) }

// Before reports whether the engine is older than another. The image tag "latest" is newer than any.
func (e Engine) Before(other Engine) bool { return e.month() < other.month() }

func (e Engine) month() int {
	var year, month int
	if _, err := fmt.Sscanf(string(e), "%d.%d", &year, &month); err != nil {
		return math.MaxInt
	}
	return 12*year + month
}

// build is one that the makers of chDB publish, pinned by checksum.
type build struct {
	// spec names the package to its registry.
	spec string
	// sha256 has one checksum, or one for each Python version that has a wheel of its own.
	sha256  []string
	hosting hosting
}

// hosting is how a build is run.
type hosting int

const (
	// realServer is a wheel that holds clickhouse-server itself.
	realServer hosting = iota
	// behindFront is a wheel with only the embedded engine: no native protocol, users or logs.
	behindFront
	// ownListeners is an npm package whose embedded engine serves clients itself. It needs no Python.
	ownListeners
)

var builds = map[Engine]build{
	Engine248: {"chdb==3.3.0", []string{
		"3279d8cb7ff27045f8a4e8b3f7969e528983eb3c50029ca66efc3b027f17d58d", // Python 3.10
		"cb986a0165496aa5e7f24339aaa869b2138e8bf6589b516aabc8d1da1825f175",
		"de6e0ca01a4bcf6ae9eb329906e077ae52f802f99ac10ce6122be33a5f797588",
		"7f29b208f0cee911b5875d10470f0cf78ef62f5335f60181bfab55c4c4205618", // Python 3.13
	}, realServer},
	Engine255: {"chdb==3.6.0", []string{"0e45613df99ea35221693e353c47acb99b7d1ce0c2409e271c24c2ffc993159a"},
		realServer},
	Engine258: {"chdb==3.7.2", []string{"c119f0830c12438a4e4b60b8370859ba50992e8b1b01a8c681e1c57eeb2dc82d"},
		realServer},
	Engine263: {
		"chdb-core==26.3.0", []string{"2b91a47a69db1185908f51aebdb32d1258cf7c0646e7dc6be3d2922cb694e3ad"}, behindFront,
	},
	Engine265: {
		"chdb-core==26.5.0", []string{"85ddbf675b4a070aa5abb79456b0a08643273dcf3977dc39f347c8acf846c804"}, behindFront,
	},
	Engine267: {
		"@chdb/lib-linux-x64-gnu@26.7.3-stable.1",
		[]string{"c0d32b129e988f2b9a9a31c9141aecf5e1e2453f9a079efc4d36ab8e3f92b2ad"}, ownListeners,
	},
	Engine269: {
		"chdb-core==26.9.0", []string{"707e2ec3fe0f7953bac97942eaeb7a1ed1d66b1e56ecef3f0aa2130f61f6e735"}, behindFront,
	},
	Engine2611: {
		"chdb-core==26.11.1", []string{"e24887b441f980f31b62d72b9894901ec756335af5ff7191ab17de368e57ff16"}, behindFront,
	},
}
