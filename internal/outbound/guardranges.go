package outbound

import (
	"net/netip"
	"slices"
	"sync"
)

var (
	forbiddenRanges = ranges(
		"169.254.0.0/16", "fe80::/10", // link-local, where most clouds keep their metadata service
		"100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", // Alibaba's, Azure's and Oracle's
		"fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128", "fd00:a9fe:a9fe::1/128", "fd00:42::42/128", // those on IPv6
		"0.0.0.0/8", "::/128", // "this host", which systems take for loopback
		"224.0.0.0/4", "255.255.255.255/32", "ff00::/8", // multicast and broadcast
		"2001::/32", // Teredo, a tunnel to any IPv4 address
	)
	// Besides these, all of IPv6 outside 2000::/3 is not public.
	privateRanges = ranges("10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "240.0.0.0/4")
	globalRanges  = ranges("0.0.0.0/0", "2000::/3", "64:ff9b::/96")

	// These carry an IPv4 address: in their last bytes, after their prefix, or wherever RFC 6052 allows.
	trailingRanges   = ranges("64:ff9b::/96", "::ffff:0:0:0/96", "::/96")
	sixToFourRange   = ranges("2002::/16")
	localNAT64Ranges = ranges("64:ff9b:1::/48")
)

// ranges parses on first use, since package initialization also runs in every worker process.
func ranges(texts ...string) func() []netip.Prefix {
	return sync.OnceValue(func() (parsed []netip.Prefix) {
		for _, text := range texts {
			parsed = append(parsed, netip.MustParsePrefix(text))
		}
		return parsed
	})
}

func isForbidden(ip netip.Addr) bool {
	return !ip.IsValid() || within(forbiddenRanges(), ip) || slices.ContainsFunc(carried(ip), isForbidden)
}

func isPublic(ip netip.Addr) bool {
	return within(globalRanges(), ip) && !within(privateRanges(), ip) &&
		!slices.ContainsFunc(carried(ip), func(inner netip.Addr) bool { return !isPublic(inner) })
}

// carried returns the IPv4 addresses embedded in an IPv6 address, to which a gateway may forward its traffic.
func carried(ip netip.Addr) []netip.Addr {
	bytes := ip.As16()
	at := func(a, b, c, d int) netip.Addr {
		return netip.AddrFrom4([4]byte{bytes[a], bytes[b], bytes[c], bytes[d]})
	}
	switch {
	case within(trailingRanges(), ip) && !ip.IsLoopback():
		return []netip.Addr{at(12, 13, 14, 15)}
	case within(sixToFourRange(), ip):
		return []netip.Addr{at(2, 3, 4, 5)}
	case within(localNAT64Ranges(), ip):
		// The prefix length is unknown, so each is tried. A candidate that begins with zero is padding.
		readings := []netip.Addr{at(6, 7, 9, 10), at(7, 9, 10, 11), at(9, 10, 11, 12), at(12, 13, 14, 15)}
		return slices.DeleteFunc(readings, func(reading netip.Addr) bool { return reading.As4()[0] == 0 })
	}
	return nil
}
