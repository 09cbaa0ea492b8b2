package enrol

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestACertificateFromTheFutureCountsAsLittleAsAnExpiredOne(t *testing.T) {
	issued := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	cert := &x509.Certificate{NotBefore: issued, NotAfter: issued.Add(24 * time.Hour)}
	for age, valid := range map[time.Duration]bool{-time.Hour: false, time.Hour: true, 25 * time.Hour: false} {
		if err := validAt(cert, issued.Add(age)); (err == nil) != valid {
			t.Errorf("at the age of %s: %v", age, err)
		}
	}
}
