package plan

import (
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/s3queue"
)

// OldBinds returns a refusal unless the planned table, attached under each of the names, would use the source.
func (j Job) OldBinds(t TableState, names ...string) error {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return err
	}
	return t.binds(create.Setting(ddl.PathSetting), t.UUID, j.Source, names)
}

// NewBinds is OldBinds for the successor and the target.
func (j Job) NewBinds(t TableState, names ...string) error {
	return t.binds(t.KeeperPath, t.New.UUID, j.Target, names)
}

// binds works the path out as the server will. A table that binds to any other
// tree creates it, and reads the whole bucket again.
func (t TableState) binds(written, uuid string, want s3queue.Location, names []string) error {
	if t.On == nil || t.On.QueuePrefix == "" {
		return nil
	}
	for _, name := range names {
		got := t.On.ResolveAgain(written,
			s3queue.Identity{Database: t.Database, DatabaseUUID: t.DatabaseUUID, Name: name, UUID: uuid}, want)
		if got != want {
			return fault.Refuse("Change the server's macros, or our user's s3queue_default_zookeeper_path, so that "+
				"the path does not depend on the table's name",
				"attached as %s.%s on %s, the queue would bind to %s and not to %s, "+
					"and would read the whole bucket again",
				t.Database, name, t.Host, got, want)
		}
	}
	return nil
}

// StaysOnItsTrees refuses if an ATTACH, an EXCHANGE or a restart could take a table to another tree.
func (c Checker) StaysOnItsTrees() error {
	for _, t := range c.State.Tables {
		names := []string{t.Name}
		if c.Migrates() {
			names = append(names, t.Spare)
		}
		if err := c.OldBinds(t, names...); err != nil && c.Stops() {
			return err
		}
	}
	return c.successorsBound()
}

func (c Checker) successorsBound() error {
	for _, t := range c.State.Tables {
		if !c.Migrates() {
			break
		}
		if err := c.NewBinds(t, t.Name, t.Spare); err != nil {
			return err
		}
	}
	return nil
}
