//! A window that shows longrein's dashboard. It adds what a page cannot do: choosing a folder, notifications, and an entry
//! in the launcher. Sessions have processes of their own, so closing it ends none.

mod longrein;
mod system;

use anyhow::{Result, bail};
use tao::dpi::LogicalSize;
use tao::event::{Event, WindowEvent};
use tao::event_loop::{ControlFlow, EventLoopBuilder, EventLoopProxy};
use tao::platform::run_return::EventLoopExtRunReturn;
use tao::window::{Window, WindowBuilder};
use wry::{NewWindowResponse, WebView, WebViewBuilder};

use longrein::Dashboard;

enum Message {
    ChooseFolder,
    Notify(String),
    /// With the session's id.
    Started(String),
}

fn main() -> Result<()> {
    let folder = match std::env::args_os().nth(1) {
        Some(flag) if flag == "--install" => return system::install_launcher_entry(),
        Some(flag) if flag.as_encoded_bytes().starts_with(b"-") => {
            bail!("usage: longrein-desktop [FOLDER | --install]")
        }
        folder => folder,
    };
    let dashboard = Dashboard::start().inspect_err(show_error)?;
    let first = folder.map(|folder| longrein::start_session(folder.as_ref())).transpose().inspect_err(show_error)?;
    let mut events = EventLoopBuilder::with_user_event().build();
    let window =
        WindowBuilder::new().with_title("longrein").with_inner_size(LogicalSize::new(1100, 800)).build(&events)?;
    let proxy = events.create_proxy();
    let page = show_page(&window, &dashboard, first.as_deref(), proxy.clone())?;
    events.run_return(|event, _, flow| {
        *flow = ControlFlow::Wait;
        match event {
            Event::WindowEvent { event: WindowEvent::CloseRequested | WindowEvent::Destroyed, .. } => {
                *flow = ControlFlow::Exit
            }
            Event::UserEvent(Message::Notify(title)) => system::notify(&format!("Waiting for you: {title}")),
            Event::UserEvent(Message::ChooseFolder) => {
                let proxy = proxy.clone();
                // A dialog that this thread waited for would never be drawn.
                std::thread::spawn(move || {
                    let folder = rfd::FileDialog::new().set_title("Start a session in").pick_folder()?;
                    let id = longrein::start_session(&folder).inspect_err(show_error).ok()?;
                    proxy.send_event(Message::Started(id)).ok()
                });
            }
            Event::UserEvent(Message::Started(id)) => drop(page.load_url(&dashboard.address(Some(&id)))),
            _ => {}
        }
    });
    Ok(())
}

/// The window never leaves the dashboard, so no other page can send it messages.
fn show_page(
    window: &Window,
    dashboard: &Dashboard,
    session: Option<&str>,
    proxy: EventLoopProxy<Message>,
) -> Result<WebView> {
    let own = dashboard.address(None);
    let builder = WebViewBuilder::new()
        .with_url(dashboard.address(session))
        .with_incognito(true)
        .with_navigation_handler(move |address| address.starts_with(&own))
        .with_new_window_req_handler(|address, _| {
            system::open_in_browser(&address);
            NewWindowResponse::Deny
        })
        .with_ipc_handler(move |request| {
            let message = match request.body().split_once(' ') {
                Some(("notify", title)) => Message::Notify(title.to_owned()),
                None if request.body() == "open" => Message::ChooseFolder,
                _ => return,
            };
            let _ = proxy.send_event(message);
        });
    #[cfg(target_os = "linux")]
    {
        use anyhow::Context;
        use tao::platform::unix::WindowExtUnix;
        use wry::WebViewBuilderExtUnix;
        Ok(builder.build_gtk(window.default_vbox().context("the window has no room for the page")?)?)
    }
    #[cfg(not(target_os = "linux"))]
    Ok(builder.build(window)?)
}

fn show_error(error: &anyhow::Error) {
    let dialog = rfd::MessageDialog::new().set_level(rfd::MessageLevel::Error).set_title("longrein");
    dialog.set_description(format!("{error:#}")).show();
}
