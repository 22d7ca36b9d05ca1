"""The core moves requests and items. It names no component: settings do."""
