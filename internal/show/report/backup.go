package report

import (
	"fmt"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Backup says what has been written.
func Backup(out Screen, at s3queue.Location, backup *keeper.Backup) error {
	p := out.page()
	p.Paragraph("", fmt.Sprintf("Backed up %s to %s and verified it: %s.", at, backup.File, backup.Digest))
	return p.flush()
}
