package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Unrevealed is the error for secrets that no source would give.
type Unrevealed struct {
	// Reasons says why each source failed: first the server, then the table's own .sql file, then each of the
	// operator's files.
	Reasons []string
}

// OfGivenFiles returns why the operator's files did not give the secrets.
func (u *Unrevealed) OfGivenFiles() []string { return u.Reasons[min(2, len(u.Reasons)):] }

func (u *Unrevealed) Error() string { return strings.Join(u.Reasons, "; ") }

// Reveal returns a table's statement with its real secrets. It asks the server,
// then reads the table's .sql file if that is on this machine, then the files
// that the operator named. The result must never be shown or stored.
func (r *Replica) Reveal(
	ctx context.Context, tableUUID string, masked *ddl.Create, files []string,
) (*ddl.Create, error) {
	if !masked.HasHidden() {
		return masked, nil
	}
	var shown, metadataPath string
	s := Statement{
		SQL: "SELECT create_table_query, " +
			"metadata_path FROM system.tables WHERE " + mayBeQueue + " AND toString(uuid) = " +
			ddl.String(tableUUID) +
			" AND database IN (SELECT name FROM system.databases WHERE " + r.listable() + ")",
	}
	row := func(scan scanner) error { return scan(&shown, &metadataPath) }
	s.settings = showingSecrets
	err := r.query(ctx, readTimeout, s, row)
	if Rejected(err) {
		err = r.each(ctx, s.SQL, row)
	}
	if err == nil && shown == "" {
		shown, metadataPath, err = r.shownUnlisted(ctx, tableUUID)
	}
	if err == nil && shown == "" {
		shown, metadataPath, err = r.shownDetached(ctx, tableUUID)
	}
	if err != nil {
		return nil, err
	}
	// The tables of an Ordinary database all have the same UUID.
	if revealed, err := reveal(masked, shown, "", strings.Trim(tableUUID, "0-") != ""); err == nil {
		return revealed, nil
	}
	reasons := []string{"the server does not show them"}
	if metadataPath, err = r.onDisk(ctx, metadataPath); err != nil {
		return nil, err
	}
	for i, file := range append([]string{metadataPath}, files...) {
		statement, err := text.ReadFile(file, ddl.MaxSize)
		// The server's own file must have this table's UUID. A file from the operator may be that of any replica.
		wantedUUID := ""
		if i == 0 {
			wantedUUID = tableUUID
		}
		var revealed *ddl.Create
		if err == nil {
			revealed, err = reveal(masked, string(statement), wantedUUID, i == 0)
		}
		if err == nil && i > 0 {
			r.secretFiles.note(revealed, file)
		}
		if err == nil {
			return revealed, nil
		}
		reasons = append(reasons, strings.TrimPrefix(fmt.Sprintf("%s: %v", file, err), file+": open "))
	}
	return nil, &Unrevealed{reasons}
}

// showAddresses replaces the DDL of each table whose server hides the whole address, by a statement that hides only the
// secrets. A table keeps the server's statement if its secrets cannot be found.
func (r *Replica) showAddresses(ctx context.Context, tables []s3queue.Table) error {
	for i, t := range tables {
		if !strings.Contains(t.DDL, t.Engine+"("+ddl.String(ddl.Hidden)) {
			continue
		}
		create, err := ddl.Parse(t.DDL)
		if err != nil {
			continue
		}
		revealed, err := r.Reveal(ctx, t.UUID, create, r.SecretFiles)
		if _, unrevealed := errors.AsType[*Unrevealed](err); unrevealed {
			continue
		} else if err != nil {
			return err
		}
		tables[i].DDL = revealed.Masked()
	}
	return nil
}

var showingSecrets = clickhouse.Settings{"format_display_secrets_in_show_and_select": 1}

// onDisk completes the path of a table's .sql file.
func (r *Replica) onDisk(ctx context.Context, metadataPath string) (string, error) {
	var dataPath string
	if !filepath.IsAbs(metadataPath) {
		if err := ifKept(r.one(ctx, "SELECT path FROM system.disks WHERE name = 'default'",
			&dataPath)); err != nil {
			return "", err
		}
	}
	return filepath.Join(dataPath, metadataPath), nil
}

// reveal takes the secrets for masked from one of the queues that sql creates. Unless sql is known to be the table's
// own, the statement must agree with masked in the arguments that are not hidden. If all are hidden, it must have the
// table's name.
func reveal(masked *ddl.Create, sql, uuid string, isOwn bool) (*ddl.Create, error) {
	file, err := ddl.ParseFile(sql)
	// The server may have taken an expression that we would not accept in a new definition.
	if donor, unreadable := ddl.Parse(sql); unreadable == nil && file.Others == 0 && len(file.Queues) < 2 {
		file.Queues = append([]*ddl.Create{donor}, file.Queues...)
	}
	err = cmp.Or(err, errors.New("it is not a CREATE TABLE statement"))
	for _, donor := range file.Queues {
		if uuid != "" && donor.UUID != uuid {
			return nil, errors.New("it is another table's file")
		}
		isNamesake := donor.Name == masked.Name && cmp.Or(donor.Database, masked.Database) == masked.Database
		if masked.HidesAddress() && !isOwn && !isNamesake {
			err = errors.New("it creates no table of this name")
			continue
		}
		var revealed *ddl.Create
		if revealed, err = masked.Reveal(donor); err == nil {
			return revealed, nil
		}
	}
	return nil, err
}
