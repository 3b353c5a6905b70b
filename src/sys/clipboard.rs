//! The programs through which each system's clipboard is reached.

use std::process::Stdio;

use tokio::process::Command;

use super::env::Env;
use super::platform::Platform;

/// Writes the picture on the clipboard to standard output.
const MAC_IMAGE: &str = "ObjC.import('AppKit'); const png = $.NSPasteboard.generalPasteboard.dataForType('public.png'); \
    if (!png.isNil()) $.NSFileHandle.fileHandleWithStandardOutput.writeData(png); undefined";
const WINDOWS_IMAGE: &str = "Add-Type -AssemblyName System.Windows.Forms; $bytes = New-Object IO.MemoryStream; \
    [Windows.Forms.Clipboard]::GetImage().Save($bytes, [Drawing.Imaging.ImageFormat]::Png); \
    $bytes.WriteTo([Console]::OpenStandardOutput())";

/// The programs that may take a copy, in the order to try them, each with its input.
pub fn copiers(text: &str, platform: Platform, env: &Env) -> Vec<(Command, Vec<u8>)> {
    let own: &[&[&str]] = match platform {
        Platform::Linux => &[],
        Platform::MacOs => &[&["pbcopy"]],
        Platform::Wsl => &[&["clip.exe"]],
    };
    let x11: &[&[&str]] = &[&["xclip", "-selection", "clipboard"], &["xsel", "--clipboard", "--input"]];
    let with_input = |words: &[&str]| match words {
        // Without the mark it guesses the encoding.
        ["clip.exe"] => (helper(words), format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        _ => (helper(words), text.as_bytes().to_vec()),
    };
    usable(own, &["wl-copy"], x11, env).into_iter().map(with_input).collect()
}

/// The programs that may print the clipboard's picture as a PNG, in the order to try them.
pub fn image_readers(platform: Platform, env: &Env) -> Vec<Command> {
    let own: &[&[&str]] = match platform {
        Platform::Linux => &[],
        Platform::MacOs => &[&["pngpaste", "-"], &["osascript", "-l", "JavaScript", "-e", MAC_IMAGE]],
        Platform::Wsl => &[&["powershell.exe", "-NoProfile", "-NonInteractive", "-Command", WINDOWS_IMAGE]],
    };
    let x11: &[&[&str]] = &[&["xclip", "-selection", "clipboard", "-target", "image/png", "-out"]];
    usable(own, &["wl-paste", "--type", "image/png"], x11, env).into_iter().map(helper).collect()
}

type Words<'a> = &'a [&'a str];

fn usable<'a>(own: &[Words<'a>], wayland: Words<'a>, x11: &[Words<'a>], env: &Env) -> Vec<Words<'a>> {
    // Over SSH, the machine's own clipboard is not the user's.
    let own = own.iter().copied().filter(|_| env.get("SSH_CONNECTION").is_none());
    let x11 = x11.iter().copied().filter(|_| env.get("DISPLAY").is_some());
    own.chain(env.get("WAYLAND_DISPLAY").map(|_| wayland)).chain(x11).collect()
}

/// Not supervised: on X11 and Wayland a helper's child holds the copy, and must outlive us.
pub fn helper(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stderr(Stdio::null()).process_group(0).kill_on_drop(true);
    if words[0] == "pbcopy" {
        // It takes the encoding from the locale, and without one that is Mac Roman.
        command.env("LC_ALL", "en_US.UTF-8").env("LANG", "en_US.UTF-8");
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_gets_its_program_and_encoding() {
        let tried = |platform, variable: &str| {
            let copiers = copiers("é", platform, &[(variable, "1")].into_iter().collect()).into_iter();
            copiers.map(|(it, input)| format!("{} {input:x?}", it.as_std().get_program().display())).collect::<Vec<_>>()
        };
        assert_eq!(tried(Platform::MacOs, "A"), ["pbcopy [c3, a9]"]);
        assert_eq!(tried(Platform::MacOs, "SSH_CONNECTION"), [""; 0]);
        assert_eq!(tried(Platform::Wsl, "WAYLAND_DISPLAY"), ["clip.exe [ff, fe, e9, 0]", "wl-copy [c3, a9]"]);
        assert_eq!(tried(Platform::Linux, "DISPLAY"), ["xclip [c3, a9]", "xsel [c3, a9]"]);
    }
}
