package report

import (
	"fmt"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Backup says what has been written.
func Backup(out Screen, q s3queue.Queue, backup *keeper.Backup) error {
	p := out.page()
	p.Paragraph("", fmt.Sprintf("Backed up %s to %s and verified it: %s.", q.Location, backup.File, backup.Digest))
	if q.EndsInUUID() && (len(q.Tables) == 0 || q.Tables[0].HasUnnamedPath()) {
		p.Paragraph("Note: ", s3queue.UnnamedPathWarning(q.Location))
	}
	return p.flush()
}
