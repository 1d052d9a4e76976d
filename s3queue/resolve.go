package s3queue

import (
	"cmp"
	"path"
	"strings"
)

// Identity is what a table's keeper_path can depend on, beside its server.
type Identity struct{ Database, DatabaseUUID, Name, UUID string }

// Resolve returns the tree to which the server would bind a table with that keeper_path. The server resolves the path
// again at every ATTACH and every start, so a macro that holds {table} follows the table's new name. A macro that
// keepermig does not know stays in the path.
func (r Replica) Resolve(written string, t Identity) Location {
	keeper, rest := r.Expand(written, t)
	if !path.IsAbs(rest) {
		rest = r.expandPath(r.QueuePrefix, t) + "/" + rest
	}
	return Location{Keeper: keeper, Path: path.Clean("/" + rest)}
}

// ResolveAgain is Resolve for a table that is known to use the given tree. A server without auxiliary Keepers takes
// 'aux:/q' for a relative path on the default Keeper, and only the known tree shows whether this server does so.
func (r Replica) ResolveAgain(written string, t Identity, known Location) Location {
	asRelative := Location{Keeper: DefaultKeeper, Path: path.Clean(r.expandPath(r.QueuePrefix+"/"+written, t))}
	if r.Traits.NoAuxiliary && !path.IsAbs(written) && asRelative == known {
		return known
	}
	return r.Resolve(written, t)
}

// Expand is Resolve, except that it does not put the server's prefix before a relative path.
func (r Replica) Expand(written string, t Identity) (keeper, rest string) {
	expanded := r.expandPath(cmp.Or(written, t.DatabaseUUID+"/"+t.UUID), t)
	keeper, rest, named := strings.Cut(expanded, ":")
	if !named || strings.Contains(keeper, "/") {
		return DefaultKeeper, expanded
	}
	return keeper, rest
}

func (r Replica) expandPath(written string, t Identity) string {
	if r.Traits.LiteralPaths {
		return written
	}
	return r.ExpandMacros(written, t)
}

// ExpandPathMacros puts the server's own macros into a keeper_path, if the server would.
// It leaves {uuid}, {database}, {table} and {server_uuid}, which are not in the config.
func (r Replica) ExpandPathMacros(written string) string {
	r.ServerUUID = "{server_uuid}"
	return r.expandPath(written, Identity{Database: "{database}", Name: "{table}", UUID: "{uuid}"})
}

// ExpandMacros replaces the server's macros and those of the table's identity. It leaves any other macro as it is.
func (r Replica) ExpandMacros(text string, t Identity) string {
	// A macro's value may hold macros, to this depth.
	const maxLevels = 10
	for level := 0; level < maxLevels && strings.Contains(text, "{"); level++ {
		for name, value := range r.Macros {
			text = strings.ReplaceAll(text, "{"+name+"}", value)
		}
	}
	if !strings.Contains(text, "{") {
		return text
	}
	return strings.NewReplacer("{uuid}", t.UUID, "{database}", t.Database, "{table}", t.Name, "{server_uuid}",
		r.ServerUUID).Replace(text)
}
