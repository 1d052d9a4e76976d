package s3queue

import (
	"fmt"
	"slices"
)

// Traits are the ways in which a server's queues differ from those of the newest release, which has none.
// This file alone decides them. docs/releases.md has them as a table.
type Traits struct {
	// KeepsCache says that the cache of file states outlives a DETACH. Only a restart empties it.
	KeepsCache bool
	// NoAlter says that a queue takes no ALTER ... MODIFY SETTING.
	NoAlter bool
	// ListsDropped says that system.detached_tables also has every table dropped since the server started
	// (ClickHouse #78126).
	ListsDropped bool
	// LiteralPaths says that the server expands no macro in a keeper_path, so that {shard} is a node's name.
	LiteralPaths bool
	// SkipsNamedObject says that s3() gives no row for an object that it names without a glob, if it was told to
	// ignore one that is missing.
	SkipsNamedObject bool
	// HidesOwners says that a table can own a tree that shows no sign of it: the server keeps no registry,
	// or may take a table out of it at a DETACH or a shutdown.
	HidesOwners bool
	// OffersReadFiles says that at every poll an ordered queue counts the files that it has read as work to do.
	OffersReadFiles bool
	// FinishesFiles says that a DETACH waits for the open file and commits it, so that no drain is needed.
	FinishesFiles bool
	// NoAuxiliary says that the release itself has no auxiliary Keepers for queues. Some vendors' builds add them, so
	// no move is refused for this trait: a move finds out by trying. The trait affects only advice, and the path that
	// is inferred from a DDL.
	NoAuxiliary bool
	// RingCrashes says that a table with the hash ring crashes its server when it polls behind a fence.
	RingCrashes bool
	// SettingsTableCrashes says that a query on the system table of queue settings can crash the server, if any of its
	// queues is detached or dropped at that instant.
	SettingsTableCrashes bool
	// ShortClaims says that by default a claim expires after one hour, and not after six.
	ShortClaims bool
	// NoPause says that there is no SYSTEM PAUSE or START for a queue.
	NoPause bool
}

// Probes are what a server shows of itself.
type Probes struct {
	Version string
	// ParsesPause says that the server parses SYSTEM PAUSE.
	ParsesPause bool
	// ShowsDeduplication says that one of its queues has the setting deduplication_v2.
	ShowsDeduplication bool
}

// Traits returns the server's traits. Where no probe can tell, it decides by the version. A release that lies between
// two tested releases gets the trait that is safer to assume.
func (p Probes) Traits() Traits {
	v := parseVersion(p.Version)
	return Traits{
		KeepsCache:           v.before(25, 5),
		NoAlter:              v.before(24, 10),
		ListsDropped:         v.before(25, 4),
		LiteralPaths:         v.before(25, 6),
		SkipsNamedObject:     v.before(25, 5),
		HidesOwners:          v.before(25, 9),
		OffersReadFiles:      v.before(26, 3),
		FinishesFiles:        v.before(26, 2) && !p.ShowsDeduplication,
		NoAuxiliary:          v.before(26, 2),
		RingCrashes:          !v.hasRingFix(),
		SettingsTableCrashes: v.before(26, 9),
		ShortClaims:          v.before(26, 7),
		NoPause:              !p.ParsesPause,
	}
}

// TestedReleases names the range of releases that the project's tests run on.
const TestedReleases = "24.8 to 26.11"

// IsTested reports whether a version lies within TestedReleases.
func IsTested(version string) bool {
	v := parseVersion(version)
	return !v.before(24, 8) && v.before(26, 12)
}

// version is the year, the month, the patch and the build.
type version [4]int

// parseVersion reads a server's version. A version that it cannot read counts as newer than every release.
func parseVersion(text string) (v version) {
	if read, _ := fmt.Sscanf(text, "%d.%d.%d.%d", &v[0], &v[1], &v[2], &v[3]); read < 2 {
		return version{9999}
	}
	return v
}

func (v version) before(parts ...int) bool { return slices.Compare(v[:len(parts)], parts) < 0 }

// hasRingFix reports whether the release has the fix for the hash ring's crash (ClickHouse #108977), which was
// backported to some release lines.
func (v version) hasRingFix() bool {
	for _, fix := range []version{{25, 8, 29, 49}, {26, 5, 6, 103}, {26, 6, 2, 144}, {26, 7, 2, 54}} {
		if v[0] != fix[0] || v[1] != fix[1] {
			continue
		}
		// Builds from a release's source all have the build number 1.
		return !v.before(fix[:]...) || (v[2] == fix[2] && v[3] <= 1)
	}
	return !v.before(26, 8)
}
